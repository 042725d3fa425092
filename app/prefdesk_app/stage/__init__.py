"""A prompt above its trajectories, as the Label, Browse and Rubrics pages show them."""
