"""Backups in the window: the automatic ones, and the dialog that restores one."""
