"""All that the Label page does, without a screen."""
