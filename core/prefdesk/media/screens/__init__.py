"""A GUI agent's trace: its actions, the screenshot that each was taken on, and where on it."""
