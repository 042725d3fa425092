"""The Python that trains: which it is, whether it will do, making one, and its models."""
