"""A policy as a folder that loads without Prefdesk."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.files import clear_away, inherit_mode, may_write, move
from prefdesk.model.content import Json, random_id
from prefdesk.runs.folder import RunFolder, run_path
from prefdesk.runs.helper import Helper, Watch
from prefdesk.runs.loops import loop_of
from prefdesk.runs.model_card import model_card
from prefdesk.runs.policies import saved_adapter
from prefdesk.store.file_names import contents

_ADAPTER_CONFIG = "adapter_config.json"


def export_target(folder: str | Path) -> Path:
    """Refuses a place where anything could be overwritten."""
    if not str(folder).strip():
        raise PrefdeskError("Name a folder to export to.")
    try:
        target = Path(folder).expanduser().resolve()
    except (RuntimeError, ValueError) as error:
        raise PrefdeskError(f"{str(folder)!r} cannot name a folder: {error}") from None
    if not (nearest := _nearest(target)).is_dir():
        raise PrefdeskError(f"{nearest} is a file, and a model needs a folder.")
    if nearest == target and contents(target):
        raise PrefdeskError(f"{target} is not empty. Choose a new or an empty folder.")
    if not may_write(nearest):
        raise PrefdeskError(f"You may not write in {nearest}.")
    return target


def export_model(
    project: Path,
    name: str,
    folder: str | Path,
    helper: Helper,
    *,
    merged: bool = False,
    step: int | None = None,
    watch: Watch = lambda *_: None,
) -> Json:
    """All of it or nothing. Only merging needs torch, and so the helper."""
    with RunFolder(run_path(project, name)) as run:
        adapter, target = saved_adapter(run, step), export_target(folder)
        acts = loop_of(run.recipe["method"]).policy == "actions"
        if acts and merged:
            raise PrefdeskError(f"{name} is a whole network, so there is nothing to merge.")
        config = {} if acts else json.loads((adapter / _ADAPTER_CONFIG).read_bytes())
        base = config.get("base_model_name_or_path", "")
        revision = (run.status().report or {}).get("base_revision") or config.get("revision")
        with _building(target) as partial:
            if merged:
                watch("Loading torch", 0)
                source = {"adapter": str(adapter), "base": base, "revision": revision}
                helper.call("merge", watch, **source, folder=str(partial))
                inherit_mode(partial)
            else:
                watch("Copying the weights", 0)
                for file in filter(Path.is_file, contents(adapter)):
                    if file.stem != "state":  # a checkpoint's, for resuming
                        shutil.copyfile(file, partial / file.name)
            if config and not merged:
                pinned = json.dumps(config | {"revision": revision}, indent=2)
                (partial / _ADAPTER_CONFIG).write_text(pinned, encoding="utf-8", newline="\n")
            watch("Writing the model card", 1)
            card = model_card(run, adapter, base, revision, merged=merged, step=step)
            (partial / "README.md").write_text(card, encoding="utf-8", newline="\n")
    files = sorted(path.name for path in contents(target))
    return {"folder": str(target), "run": name, "step": step, "merged": merged, "files": files}


def _nearest(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


@contextmanager
def _building(target: Path) -> Iterator[Path]:
    """A hidden folder on the same disk, whose files reach `target` if the block ends well."""
    partial = _nearest(target) / f".{random_id()}.partial"
    partial.mkdir()
    try:
        yield partial
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            move(partial, target)
        elif any(path != partial for path in contents(target)):
            raise PrefdeskError(f"{target} is no longer empty, so nothing was put there.")
        else:  # the folder itself stays: it may be a mount, or where a shell stands
            for file in list(partial.iterdir()):
                move(file, target / file.name)
    finally:
        clear_away(partial)
