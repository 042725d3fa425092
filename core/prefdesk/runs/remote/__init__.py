"""Watching runs from other copies of a project, through the shared folder."""
