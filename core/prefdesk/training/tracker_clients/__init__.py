"""An adapter for each tracker's client. They run in the Python that trains, and may load torch."""
