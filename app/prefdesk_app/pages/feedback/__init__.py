"""Flags, replies and returned work, as the Label page, the Inbox and My work show them."""
