"""Flags, replies and returned work, and which of them a person has read."""
