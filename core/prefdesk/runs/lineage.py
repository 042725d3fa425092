"""Where a run came from: its reward, labels, rubric versions, packages and seed."""

from collections.abc import Callable, Iterator
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.recipes.summaries import origin_counts
from prefdesk.rewards.terms.model_terms import RubricTerm
from prefdesk.runs.state.folder import RunFolder, run_path, run_paths
from prefdesk.store.store import Store


def lineage(project: Path, name: str) -> list[Json]:
    """The run, and then each that it depends on."""
    return [lineage_entry(run) for run in ancestry(project, name, _dependencies)]


def ancestry(
    project: Path, name: str, earlier: Callable[[RunFolder], set[str]]
) -> Iterator[RunFolder]:
    """The run, and then once each that `earlier` leads to, however far back."""
    paths = [run_path(project, name)]
    unvisited = {path.name: path for path in run_paths(project) if path != paths[0]}
    for path in paths:
        with RunFolder(path) as run:
            yield run
            paths += [unvisited.pop(each) for each in sorted(earlier(run)) if each in unvisited]


def lineage_lines(entry: Json) -> Iterator[tuple[str, str]]:
    """Of one run, each with its title."""
    if parent := entry["parent"]:
        gone = ", which was deleted" if parent.get("deleted") else ""
        yield "Forked from", f"{parent['run']} at step {parent['step']:,}{gone}"
    if entry["env"]:
        yield "Environment", entry["env"]
    if entry["model"]:
        yield "Model", entry["model"] + (f" at {entry['revision']}" if entry["revision"] else "")
    if entry["reward"]:
        yield "Reward", ", ".join(f"{name} × {w:g}" for name, w in entry["reward"].items())
    if labels := entry["labels"]:
        yield "Labels", origin_counts(labels)
    if entry["rubrics"]:
        yield "Rubrics", ", ".join(entry["rubrics"])
    yield "Seed", str(entry["seed"])
    if entry["clock"] is not None:
        yield "Project", f"as it stood after change {entry['clock']:,}"
    if entry["versions"]:
        yield "Packages", ", ".join(" ".join(each) for each in entry["versions"].items())


def _dependencies(run: RunFolder) -> set[str]:
    parent = run.recorded_status().parent
    return run.needs | ({parent["run"]} if parent and not parent.get("deleted") else set())


def lineage_entry(run: RunFolder) -> Json:
    status = run.status()
    terms = run.reward.terms if run.reward else ()
    report = status.report or {}
    names = run.reward.names if run.reward else ()
    rubrics = list((run.card() or {}).get("labels", {}).get("versions", ()))
    if graded := [term.rubric for term in terms if isinstance(term, RubricTerm)]:
        with Store(run.project, as_of=status.clock) as store:
            versions = store.rubric_versions()
        rubrics += [f"{name}@{len(versions[name])}" for name in graded if name in versions]
    return {
        "run": run.name,
        "method": status.method,
        "parent": status.parent,
        "model": report.get("backbone") or run.recipe["model"],
        "env": run.recipe.get("env"),
        "revision": report.get("base_revision"),
        "reward": {name: term.weight for name, term in zip(names, terms, strict=True)},
        "labels": report.get("origins", {}),
        "rubrics": rubrics,
        "seed": run.recipe["seed"],
        "clock": status.clock,
        "versions": status.versions or {},
    }
