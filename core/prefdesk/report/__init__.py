"""A study's report as one HTML page, and each annotator's hours as CSV."""
