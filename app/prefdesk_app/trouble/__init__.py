"""Errors that nobody expected, and what helps to report them."""
