"""Sending a run's curves and settings to MLflow, Weights & Biases or TensorBoard.

The run only writes its run.db. For each tracker, `reporter` starts a process (`sender`) that reads
it and calls the tracker's client, so that no client can hold up a step or end the run.
"""
