"""An audit's reserve: pairs that were sampled with it, and are sent only if it needs more labels.

They are made in advance because labels may come long after the run and its checkpoints are gone.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prefdesk.domain.content import Json, to_json
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.record import AuditPair
from prefdesk.system.files import replacing

FOLDER = "reserve"  # in the run's folder


class ReservedPair(NamedTuple):
    """A pair that is held back."""

    place: int  # in its audit's reserve. An erasure leaves gaps
    pair: AuditPair
    line: Json  # the exchange line that asks for its label, with its files by their stored names
    token_ids: Sequence[Sequence[int]] = ((), ())  # of the policy's side, and of the other


def write_reserve(run: RunFolder, step: int, pairs: Iterable[ReservedPair]) -> None:
    """As exchange lines with one more field, so that an erasure finds their tasks and files."""
    path = _path(run, step)
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as stream:
        for each in pairs:
            about = {"place": each.place, "pair": vars(each.pair), "token_ids": each.token_ids}
            stream.write(to_json(each.line | {"reserved": about}) + "\n")


def read_reserve(run: RunFolder, step: int, places: range) -> list[ReservedPair]:
    found = []
    with suppress(FileNotFoundError), _path(run, step).open(encoding="utf-8", newline="\n") as file:
        for text in file:
            with suppress(ValueError, LookupError, TypeError, AttributeError):  # a damaged line
                line = json.loads(text)
                about = line.pop("reserved")
                pair = AuditPair(**about["pair"])
                found.append(ReservedPair(about["place"], pair, line, about["token_ids"]))
    return [each for each in found if each.place in places]


def _path(run: RunFolder, step: int) -> Path:
    return run.path / FOLDER / f"step-{step:09d}.jsonl"
