"""What a text view shows of a conversation: its steps, its folds and its outline."""
