"""How good the labels are: agreement, each judge's habits, disputes and standings."""
