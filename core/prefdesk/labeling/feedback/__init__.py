"""Feedback as an annotator meets it: on the Label page, and on the My work page."""
