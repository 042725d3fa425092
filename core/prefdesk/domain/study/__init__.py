"""What a study has beside its labels, as immutable values."""
