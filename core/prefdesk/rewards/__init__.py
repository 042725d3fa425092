"""All about rewards that needs no torch: what labels teach, how good a reward is, and recipes."""
