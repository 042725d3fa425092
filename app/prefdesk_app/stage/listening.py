"""Which of an item's recordings nobody has heard at this window."""

from collections.abc import Sequence

from prefdesk.domain.steps import Step
from prefdesk.media.files import media_path
from prefdesk_app.stage.stage import Stage
from prefdesk_app.viewers.sound.output import sound_output
from prefdesk_app.viewers.sound.recordings import recordings_in


def unheard_words(stage: Stage) -> str:
    """Names the sides, and the prompt's last turn, of which no recording has reached a device.

    Empty if there are none. A clip's sound does not count, since its pictures may be the point.
    """
    output = sound_output()

    def is_unheard(steps: Sequence[Step]) -> bool:
        names = [steps[step].parts[part].media for step, part in recordings_in(steps)]
        paths = {media_path(stage.context.media, name) for name in names}
        return bool(paths) and not paths & output.heard

    names = [s.letter for s in stage.sides if s.trajectory and is_unheard(s.trajectory.steps)]
    if is_unheard(stage.prompt.steps[-1:]):
        names.insert(0, "the prompt")
    if not names:
        return ""
    listed = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    why = output.problem or ("The sound is muted." if stage.context.player.muted else "")
    words = f"You have not heard {listed}. {why}".strip()
    return f"{words} If you cannot listen, skip the item: an answer counts like any other."
