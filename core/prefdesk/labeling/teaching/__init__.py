"""The practice round without its widgets: asking its items, and scoring the answers."""
