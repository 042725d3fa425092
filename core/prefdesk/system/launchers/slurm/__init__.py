"""The `slurm` launcher: its profiles, submitting through submitit, and asking after jobs."""
