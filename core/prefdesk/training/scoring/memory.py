"""The memory of the models that rewards and stand-in judges load beside a policy."""

import json
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path

import torch

from prefdesk.rewards.terms.base import JudgedTerm, Term
from prefdesk.rewards.terms.model_terms import (
    ClassifierTerm,
    EmbeddingTerm,
    LogProbTerm,
    RubricTerm,
    RunTerm,
)
from prefdesk.runs.state.folder import RunFolder, run_path, run_paths
from prefdesk.training.engine.devices import precision
from prefdesk.training.judge.local import BATCH_TOKENS
from prefdesk.training.judge.memory import judge_need
from prefdesk.training.memory.estimate import Need
from prefdesk.training.memory.footprint import Footprint
from prefdesk.training.reward_model.memory import scoring_need

_LONG_CONVERSATION = 4096  # tokens, for a classifier whose context holds more


def terms_need(terms: Iterable[Term], project: Path, device: torch.device) -> Need:
    """Terms that name one model share its copy. A plugin's own models are not known here."""
    needs = dict(pair for term in terms for pair in _models_of(term, project, device))
    return reduce(Need.beside, needs.values(), Need())


def _models_of(term: Term, project: Path, device: torch.device) -> Iterator[tuple[object, Need]]:
    if isinstance(term, RunTerm | RubricTerm) and term.run:
        with RunFolder(run_path(project, term.run)) as run:
            saved = run.model / "reward.json"
            settings = json.loads(saved.read_bytes())["reader"] if saved.is_file() else run.recipe
        yield ("run", term.run), scoring_need(settings, device)
    if isinstance(term, ClassifierTerm):
        settings = term.model_dump(include={"load_in_4bit"}) | {
            "model": term.address(project),
            "max_tokens": term.max_tokens or _LONG_CONVERSATION,
        }
        yield ("classifier", term.label, *settings.values()), scoring_need(settings, device)
    if isinstance(term, JudgedTerm) and term.model and not term.server:
        need = judge_need(published_model(project, term.model), device, four_bit=term.load_in_4bit)
        yield ("judge", term.model, term.load_in_4bit), need
    if isinstance(term, EmbeddingTerm):
        yield ("embedding", term.model), scoring_need({"model": term.model}, device)
    if isinstance(term, LogProbTerm):
        model = Footprint.of_language_model(published_model(project, term.model), precision(device))
        need = Need(model.weights(), model.working(BATCH_TOKENS, BATCH_TOKENS))
        yield ("language", term.model), need


def published_model(project: Path, name: str) -> str:
    """For a run, which may not have saved its model yet, the model that it started from."""
    runs = {path.name: path for path in run_paths(project)}
    while name in runs:
        with RunFolder(runs.pop(name)) as run:
            name = run.recipe["model"]
    return name
