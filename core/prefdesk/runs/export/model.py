"""A policy or a reward model as a folder that loads without Prefdesk."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefdesk.domain.content import Json, random_id
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.method import method_of
from prefdesk.recipes.model_traits import ADAPTER_CONFIG, TRAINED_FROM, located_base, model_traits
from prefdesk.runs.export.model_card import model_card
from prefdesk.runs.export.public_names import hub_model, remove_origins
from prefdesk.runs.export.reward_card import reward_card
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.policies import saved_adapter
from prefdesk.runs.state.folder import RunFolder, reward_folder, run_path
from prefdesk.store.folder.project_files import refuse_project_file
from prefdesk.system.file_names import contents
from prefdesk.system.files import clear_away, inherit_mode, may_write, move
from prefdesk.system.progress import Progress, no_progress
from prefdesk.system.wording import as_typed


def export_target(folder: str | Path) -> Path:
    """Refuses a place where anything could be overwritten."""
    if not str(folder).strip():
        raise PrefdeskError("Name a folder to export to.")
    try:
        target = Path(folder).expanduser().resolve()
    except (RuntimeError, ValueError) as error:
        raise PrefdeskError(f"{str(folder)!r} cannot name a folder: {error}") from None
    refuse_project_file(target)
    nearest = _nearest(target)
    if not nearest.is_dir():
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
    inference: InferenceClient,
    *,
    merged: bool = False,
    step: int | None = None,
    progress: Progress = no_progress,
) -> Json:
    """Saves all of it or nothing. `bring_along` is the local base model that an adapter needs."""
    with RunFolder(run_path(project, name)) as run:
        if method_of(run.recipe["method"]).trains_reward:
            return _export_reward(run, folder, step, inference, progress)
        adapter = saved_adapter(run, step)
        target = export_target(folder)
        acts = method_of(run.recipe["method"]).policy == "actions"
        if acts and merged:
            raise PrefdeskError(f"{name} is a whole network, so there is nothing to merge.")
        is_whole = run.recipe.get("tuning") == "full"  # so it is as if merged, whatever is asked
        merged = merged or is_whole
        config = {} if acts or is_whole else json.loads((adapter / ADAPTER_CONFIG).read_bytes())
        base = located_base(config.get("base_model_name_or_path", ""), adapter)
        revision = (run.status().report or {}).get("base_revision") or config.get("revision")
        if is_whole:
            origin = json.loads((adapter / TRAINED_FROM).read_bytes())
            base, revision = origin["base"], origin["revision"]
        public = hub_model(base)
        named = public.name if public else base
        pinned = (public and public.revision) or revision
        with _building(target) as partial:
            if merged:
                progress(0, "Loading torch")
                places = {"base": base, "revision": revision, "folder": str(partial)}
                if is_whole:
                    inference.call("export_whole", progress, saved=str(adapter), **places)
                else:
                    inference.call("merge", progress, adapter=str(adapter), **places)
            else:
                progress(0, "Copying the weights")
                for file in filter(Path.is_file, contents(adapter)):
                    if not file.name.startswith("state."):  # a checkpoint's, for resuming
                        shutil.copyfile(file, partial / file.name)
            if config and not merged:
                text = json.dumps(
                    config | {"base_model_name_or_path": named, "revision": pinned}, indent=2
                )
                (partial / ADAPTER_CONFIG).write_text(text, encoding="utf-8", newline="\n")
                if model_traits(base, project).has_vision and _names_text_model(partial):
                    inference.call("rename_adapter", progress, folder=str(partial), base=base)
            remove_origins(partial)
            inherit_mode(partial)
            progress(1, "Writing the model card")
            dtype = _saved_dtype(partial) if merged else None
            card = model_card(run, adapter, named, pinned, merged=merged, step=step, dtype=dtype)
            (partial / "README.md").write_text(card, encoding="utf-8", newline="\n")
    return {
        "folder": str(target),
        "run": name,
        "step": step,
        "merged": merged,
        "files": sorted(path.name for path in contents(target)),
        "dtype": dtype,
        "bring_along": None if merged or public else base,
    }


def _export_reward(
    run: RunFolder,
    folder: str | Path,
    step: int | None,
    inference: InferenceClient,
    progress: Progress,
) -> Json:
    if run.recipe.get("head") != "classifier":
        raise PrefdeskError(
            f"{run.name} has a `units` head, which transformers cannot load. Train one that it "
            f"can: prefdesk fork PROJECT {as_typed(run.name)} --step 0 --set head=classifier. "
            "Or score with this one through `prefdesk.load_reward`."
        )
    if step is not None:
        raise PrefdeskError(f"{run.name} is a reward run, and only its final model is exported.")
    saved = reward_folder(run.project, run.name)
    target = export_target(folder)
    base = (run.status().report or {})["backbone"]
    public = hub_model(base)
    with _building(target) as partial:
        progress(0, "Loading torch")
        places = {"saved": str(saved), "folder": str(partial)}
        exported = inference.call("export_reward", progress, **places)
        remove_origins(partial)
        inherit_mode(partial)
        card = reward_card(run, public.name if public else base, exported)
        (partial / "README.md").write_text(card, encoding="utf-8", newline="\n")
    return {
        "folder": str(target),
        "run": run.name,
        "step": None,
        "merged": True,
        "files": sorted(path.name for path in contents(target)),
        "dtype": _saved_dtype(target),
        "bring_along": None,
    }


def bring_along_advice(exported: Json) -> str:
    """What another machine needs beside an export's folder. Empty if nothing."""
    if not exported["bring_along"]:
        return ""
    return (
        f"Its base model is a local folder: on another machine, bring {exported['bring_along']} "
        f"along and put its new path in {ADAPTER_CONFIG}, or export a merged model."
    )


def _names_text_model(adapter: Path) -> bool:
    """Whether its layers are named as in a model that is a language model alone."""
    with (adapter / "adapter_model.safetensors").open("rb") as stream:
        header = stream.read(int.from_bytes(stream.read(8), "little"))
    return any(name.startswith("base_model.model.model.layers.") for name in json.loads(header))


def _saved_dtype(folder: Path) -> str:
    """Of a merged model. A diffusers pipeline has no such file, and is saved in float32."""
    path = folder / "config.json"
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    return str(config.get("dtype", "float32"))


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
