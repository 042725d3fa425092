"""What the project's `show` setting puts beside an item, and finding a reply's words in it."""
