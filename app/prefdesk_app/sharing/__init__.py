"""The shared folder and bundles, in the window."""
