"""Control policies: a reward from preferences over clips, and SAC, PPO or IQL on it."""
