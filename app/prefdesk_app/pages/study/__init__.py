"""The Study page, where a lead runs a study: its batches, inbox and practice round."""
