"""Writing a rubric without the widgets: what is asked for, the draft, and its trial."""
