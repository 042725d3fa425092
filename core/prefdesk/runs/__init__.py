"""Recipes, run folders and the worker. Nothing here imports torch."""
