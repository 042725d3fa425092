"""Batches at work: making them, dealing their items, and how far each has got."""
