"""Supervision of a TRL trainer in the user's own process, and rewards for it."""
