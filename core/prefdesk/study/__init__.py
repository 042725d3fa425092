"""Running a study: its batches, practice, feedback and reviews, worked out from its events."""
