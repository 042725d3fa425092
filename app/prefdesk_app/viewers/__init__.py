"""Widgets that show a prompt or a trajectory."""
