"""The only place that imports torch. It runs in a process of its own."""
