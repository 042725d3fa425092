"""The launcher for Linux and macOS, and the menu entry for Linux."""

from pathlib import Path

from bootstrap import ROOT

from bundling.basics import ship, write

ICON = ROOT / "resources" / "prefdesk_resources" / "icons" / "prefdesk.svg"


def write_launcher(path: Path, python: str, arguments: str = "-m prefdesk_app") -> None:
    """`python` is relative to the launcher's folder, which the shell knows as $here."""
    script = f"""\
#!/bin/sh
# Starts Prefdesk's own Python, wherever it lies and whichever link led here.
self=$(readlink -f -- "$0")
here=${{self%/*}}
exec "$(readlink -f -- "$here/{python}")" -I {arguments} "$@"
"""
    write(path, script, executable=True)


def write_menu_entry(share: Path) -> None:
    ship("prefdesk.desktop", share / "applications" / "prefdesk.desktop")
    write(share / "icons" / "hicolor" / "scalable" / "apps" / ICON.name, ICON.read_bytes())
