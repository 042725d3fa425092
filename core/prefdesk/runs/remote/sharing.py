"""What a run's owner lets other copies see and do. It is kept in the run's own run.db."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from prefdesk.domain.content import Json, random_id
from prefdesk.runs.state.folder import RunFolder, run_path

_KEY = "sharing"  # of the status table


@dataclass(frozen=True)
class RunSharing:
    """One run's choices. A fork or a clone starts with the defaults."""

    visible: bool = True
    rollouts: bool = True
    # Rollouts on prompts that the project lacks. The team may not have them, and no erasure can.
    outside_prompts: bool = False
    # New each time that control is allowed, so that no earlier request comes into force.
    control: str | None = None

    @classmethod
    def of(cls, run: RunFolder) -> "RunSharing":
        stored = run.db.value("SELECT value FROM status WHERE key = ?", (_KEY,))
        return cls(**json.loads(stored or "{}"))

    def as_json(self) -> Json:
        return asdict(self) | {"control": bool(self.control)}

    def sentence(self) -> str:
        if not self.visible:
            return "Other copies do not see it."
        rollouts = "with a sample of its rollouts" if self.rollouts else "without its rollouts"
        if self.rollouts and self.outside_prompts:
            rollouts += ", even on prompts that are not the project's"
        elif self.rollouts:
            rollouts += " on the project's prompts"
        may = "can" if self.control else "cannot"
        return f"Other copies see it, {rollouts}. They {may} pause or stop it."


def share_run(
    project: Path,
    name: str,
    *,
    visible: bool | None = None,
    rollouts: bool | None = None,
    outside_prompts: bool | None = None,
    control: bool | None = None,
) -> RunSharing:
    """Changes the choices that are given. Hiding a run also ends control of it."""
    with RunFolder(run_path(project, name)) as run:
        before = sharing = RunSharing.of(run)
        if visible is not None:
            sharing = replace(sharing, visible=visible)
        if rollouts is not None:
            sharing = replace(sharing, rollouts=rollouts)
        if outside_prompts is not None:
            sharing = replace(sharing, outside_prompts=outside_prompts)
        if control is False or not sharing.visible:
            sharing = replace(sharing, control=None)
        elif control and not sharing.control:
            sharing = replace(sharing, control=random_id())
        if sharing != before:
            run.update((), **{_KEY: asdict(sharing)})
        return sharing
