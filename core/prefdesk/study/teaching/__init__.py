"""Teaching annotators: worked examples, what they have read, and the practice round."""
