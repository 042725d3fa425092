"""The commands for running a study. Each module is listed in `prefdesk.cli` as `study.NAME`."""
