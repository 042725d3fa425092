"""Exchanging records with other copies of a project, as files that never change."""
