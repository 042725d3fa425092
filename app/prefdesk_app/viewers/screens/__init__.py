"""The viewer of a GUI agent's trace: its screenshots, with its actions drawn on them."""
