"""Queueing an evaluation, and reading its result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.formats.read.options import ReadOptions
from prefdesk.recipes.effective import parsed
from prefdesk.recipes.files import RecipeSource, find_recipe
from prefdesk.recipes.method import method_of
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.evaluation.prompts import store_file_prompts
from prefdesk.runs.evaluation.record import EvaluationRecord
from prefdesk.runs.evaluation.subjects import Subject, find_subject, own_reward, shared_settings
from prefdesk.runs.scheduler.queue import queue_run
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.system.progress import Progress, no_progress

_LOCAL_KEYS = ("sampler", "load_in_4bit", "max_prompt_tokens", "prompts_per_batch")


class EvaluationRequest(NamedTuple):
    """The arguments for `check_run` and `queue_run`."""

    source: RecipeSource  # with the settings that come from the runs
    changes: Json
    reward: RewardTerms | None  # the runs' own copy, unless another was named


def evaluation_request(
    project: Path, names: Sequence[str], keys: Mapping[str, Any], source: RecipeSource | None = None
) -> EvaluationRequest:
    """Raises BadFields if a subject is unknown, or if the subjects cannot be treated alike."""
    for key in keys.keys() & {"model", "subjects"}:
        raise BadFields({key: "is no setting of an evaluation: list the models as its subjects"})
    if not names:
        raise BadFields({"subjects": "name at least one run or model"})
    changes = {key: value for key, value in keys.items() if value is not None}
    source = source or find_recipe("evaluate", project)
    built_in, *files = source.layers
    table = source.device_table(changes)
    given = {key: v for file in files for key, v in (file | file.get(table, {})).items()} | changes
    if given.get("file") and "file" not in changes:
        raise BadFields({"file": "is not read from a recipe: give its path with --set file=PATH"})
    has_server = bool(given.get("server"))
    try:
        subjects = [find_subject(project, name, has_server=has_server) for name in names]
    except PrefdeskError as error:
        raise BadFields({"subjects": str(error)}) from None
    if given.get("answer_format") == "as_trained" and not any(each.run for each in subjects):
        raise BadFields({"answer_format": "as_trained needs a run among the subjects"})
    inherited = shared_settings(project, subjects, given)
    _check_server(subjects, inherited | given, changes)
    own = None if "reward" in given else own_reward(project, subjects)
    if own:
        inherited["reward"] = own[0]
    if parsed(given | {"method": "evaluate"}).get("temperature") == 0:  # all would be the same
        inherited["samples"] = 1
    return EvaluationRequest(
        replace(source, layers=(built_in, inherited, *files)),
        changes | {"subjects": [subject.name for subject in subjects]},
        own[1] if own else None,
    )


def _check_server(subjects: Sequence[Subject], values: Json, given: Mapping[str, Any]) -> None:
    served = [subject.is_served for subject in subjects]
    if given.get("server") and not any(served):
        why = "has no effect, as every subject is a run or a folder"
        raise BadFields({"server": f"{why}. A served model needs a name that is no folder here"})
    if any(served) and (values.get("tools") or values.get("environment")):
        raise BadFields({"server": "its models cannot use `tools` or an `environment`"})
    if all(served) and (unused := [key for key in _LOCAL_KEYS if given.get(key)]):
        raise BadFields(dict.fromkeys(unused, "has no effect, as every subject is on the server"))


def queue_evaluation(
    project: Path,
    subjects: Sequence[str],
    keys: Mapping[str, Any],
    name: str | None = None,
    options: ReadOptions | None = None,
    progress: Progress = no_progress,
    source: RecipeSource | None = None,
) -> str:
    """Gives the run's name. `options` say how to read the prompts of the key `file`."""
    source, changes, reward = evaluation_request(project, subjects, keys, source)
    file = Path(keys["file"]).expanduser() if keys.get("file") else None
    if file:
        changes["file"] = file.name
    elif options not in (None, ReadOptions()):
        raise PrefdeskError("Options for reading a file were given, and no file.")

    def prepare(run: RunFolder) -> None:
        record = EvaluationRecord(run)
        record.create()
        record.put(names=[subject.strip() for subject in subjects])
        if file:
            store_file_prompts(run, file, options or ReadOptions(), progress)

    return queue_run(project, source, changes, name, reward, prepare)


def queue_recipe(
    project: Path, source: RecipeSource, changes: Mapping[str, Any], name: str | None = None
) -> str:
    """As `queue_run`, but an evaluation takes settings from its subjects and reads its file."""
    if not method_of(source.method).evaluates:
        return queue_run(project, source, changes, name)
    subjects = parsed(source.values(changes)).get("subjects", ())
    keys = {key: value for key, value in changes.items() if key != "subjects"}
    return queue_evaluation(project, subjects, keys, name, source=source)


def evaluation_result(project: Path, name: str) -> Json:
    """Raises unless the run is an evaluation that has ended well."""
    with RunFolder(run_path(project, name)) as run:
        return result_of(run)


def result_of(run: RunFolder) -> Json:
    status = run.status()
    if not method_of(status.method).evaluates:
        raise PrefdeskError(f"{run.name} is a {status.method} run, not an evaluation")
    result: Json | None = EvaluationRecord(run).get("result")
    if status.error:
        raise PrefdeskError(f"{run.name} {status.state}: {status.error}")
    if result is None:
        raise PrefdeskError(f"{run.name} has no result yet: its state is {status.state}")
    return {"run": run.name} | result
