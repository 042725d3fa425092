"""Where the recordings are in a prompt or a chat."""

from collections.abc import Sequence

from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.steps import Step


def recordings_in(steps: Sequence[Step]) -> list[tuple[int, int]]:
    """The step and the part of each."""
    return [
        (number, place)
        for number, step in enumerate(steps)
        for place, part in enumerate(step.parts)
        if part.kind == AUDIO.key
    ]
