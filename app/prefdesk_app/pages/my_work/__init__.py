"""The My work page, on which an annotator sees their progress and the leads' feedback."""
