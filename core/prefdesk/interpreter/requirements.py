"""What a Python must hold to train. The ranges are those of pyproject.toml."""

from functools import cache
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

OLDEST_PYTHON = "3.11"
OLDEST_SQLITE = "3.35"  # for RETURNING and MATERIALIZED
EXTRAS = {
    "control": "Training a control policy",
    "images": "Using an image generator",
    "servers": "Asking a server",
}
# Training starts without these: they are an extra's or a tracker's needs, or read only files that
# users import, or are lent to it by `system/subprocesses.py`.
OPTIONAL_FOR_TRAINING = frozenset(["backports-zstd", "ijson", "openai", "tenacity", "tensorboardx"])
# Only the window, the commands and the launchers import these.
NOT_FOR_TRAINING = frozenset(
    [
        "blitz-py",
        "click",
        "markdown-it-py",
        "mathra",
        "miniaudio",
        "pygments",
        "pyqtgraph",
        "pyside6-essentials",
        "resvg-py",
        "submitit",
        "tinycss2",
        "tinyhtml5",
        "xlsxwriter",
    ]
)


@cache
def requirements(extra: str | None = None) -> tuple[Requirement, ...]:
    """The requirements of all training, or else only those that an extra adds."""
    found = []
    left_out = NOT_FOR_TRAINING if extra else NOT_FOR_TRAINING | OPTIONAL_FOR_TRAINING
    for requirement in map(Requirement, requires("prefdesk") or ()):
        marker = requirement.marker
        if extra and "extra" not in str(marker):
            continue
        applies = not marker or marker.evaluate({"extra": extra or "train"})
        if applies and (name := canonicalize_name(requirement.name)) not in left_out:
            found.append(Requirement(f"{name}{requirement.specifier}"))
    return tuple(found)
