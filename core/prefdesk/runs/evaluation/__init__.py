"""Comparing policies and other models on held-out prompts. An evaluation is a run."""
