"""The alarms of a script's curves."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from prefdesk.runs.alarms import WINDOW, curve_alarms, sampler_alarm
from prefdesk.runs.state.folder import RunFolder

_NEEDED = ("entropy", "length", "repetition", "tied_groups", "cut_off")


class _Sampling(NamedTuple):
    samples: int
    overlong: str
    max_new_tokens: int | None


class ScriptAlarms:
    """Follows the curves in run.db, so a resumed script is compared with its real start."""

    def __init__(self, args: Any) -> None:
        self._sampling = _Sampling(
            getattr(args, "num_generations", 1),
            "mask" if getattr(args, "mask_truncated_completions", False) else "score",
            getattr(args, "max_completion_length", None) or 0,
        )
        # A float16 gradient overflows now and then by design, and its step is skipped.
        self._finite = ("loss",) if args.fp16 else ("loss", "grad_norm")
        self._curves: dict[str, list[float]] = defaultdict(list)
        self._row = 0

    def find(self, run: RunFolder, metrics: Mapping[str, float]) -> Iterator[tuple[str, str]]:
        """Each kind that holds once these metrics are in the run, with its text."""
        for row, name, _, value in run.points(self._row):
            self._row = row
            if value is not None:
                self._curves[name].append(value)
        if not all(math.isfinite(metrics.get(name, 0)) for name in self._finite):
            yield (
                "nan",
                (
                    "The loss or its gradient is not finite. "
                    "Stop the script, and go on from a checkpoint."
                ),
            )
        if missing := metrics.get("missing"):
            yield (
                "missing",
                (
                    f"The reward is failing. No function scored {missing:,.0f} replies. "
                    "They teach nothing; mend the reward."
                ),
            )
        if text := sampler_alarm(metrics.get("sampler_gap", 0)):
            yield "sampler_gap", text
        if all(len(self._curves[name]) >= WINDOW for name in _NEEDED):
            yield from curve_alarms(self._curves, self._sampling)
