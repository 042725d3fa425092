"""The project on disk: its database and its media."""
