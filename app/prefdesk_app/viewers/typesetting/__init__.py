"""From stored text to a Qt document, with every shown piece mapped back to its offsets."""
