"""The form that a lead designs: what it requires of an answer, its file, and its preview."""
