"""Which kind of episodes a file or a folder holds, if any."""

from pathlib import Path

from prefdesk.formats.findings import Findings
from prefdesk.formats.sources.source import Source


def episode_source(path: Path, findings: Findings) -> Source | None:
    return None
