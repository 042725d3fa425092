"""The built-in terms that a model scores: a reward model, a judge or a pretrained model."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from prefdesk.domain.keys import key
from prefdesk.domain.value import Name, Whole
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.rubrics import rubrics_for
from prefdesk.rewards.terms.base import A_REFERENCE, JudgedTerm, TaskNeed, Term, term_path
from prefdesk.store.store import Store
from prefdesk.system.registry import LazyImport


class RunTerm(Term):
    """A reward run's score."""

    scorer = LazyImport("prefdesk.training.scoring.graded:RunScorer")

    run: Annotated[Name, key("Run", "A reward run.", basic=True)]
    head: Annotated[
        str | None, key("Criterion", "As rubric/id, to use that head, from 0 to 1.")
    ] = None

    @property
    def is_local(self) -> bool:
        return not self.head or self.by == "turn"

    def task_needs(self, store: Store) -> Iterator[TaskNeed]:
        """A model in format 1 that reads references has no head for tasks without one."""
        path = store.folder / "runs" / self.run / "model/reward.json"
        try:
            saved = json.loads(path.read_bytes())
        except (OSError, ValueError):  # it is still training, or loading it will say what is wrong
            return
        if saved.get("format") == 1 and saved.get("reader", {}).get("reference"):
            yield A_REFERENCE


class ClassifierTerm(Term):
    """The score of a SequenceClassification model, such as a published reward model."""

    scorer = LazyImport("prefdesk.training.scoring.graded:classifier_scorer")

    model: Annotated[Name, key("Model", "A Hugging Face name or a folder.", basic=True)]
    label: Annotated[
        Name | None, key("Label", "The one to score, if the model has more than two.")
    ] = None
    max_tokens: Annotated[
        Whole | None,
        key("Tokens read", "A longer text loses its start. Empty is the whole context.", ge=16),
    ] = None
    load_in_4bit: Annotated[bool, key("4-bit weights", "Less memory, and slower.")] = False

    def address(self, project: Path) -> str:
        """Its model's Hugging Face name, or its folder's whole path."""
        folder = term_path(self.model, project)
        return str(folder) if os.path.isdir(folder) else self.model  # noqa: PTH112 (never raises)


class RubricTerm(JudgedTerm):
    """A rubric's score: from its checks, and for the rest a judge or a reward run's heads."""

    scorer = LazyImport("prefdesk.training.scoring.graded:RubricScorer")
    pass_mark = 0.5

    rubric: Annotated[Name, key("Rubric", "Its newest version is used.", basic=True)]
    run: Annotated[
        str | None, key("Run", "A reward run with heads for its criteria.", basic=True)
    ] = None

    def task_needs(self, store: Store) -> Iterator[TaskNeed]:
        criteria = rubrics_for(store, [self.rubric])(None)[0].criteria
        for criterion in criteria:
            if not (criterion.check or self.model or self.run):
                raise PrefdeskError(
                    f"nothing grades {criterion.text!r}: name a judge, or a run with its head"
                )
        if not self.model and all(c.check and c.check.kind == "reference" for c in criteria):
            yield A_REFERENCE


class JudgeTerm(JudgedTerm):
    """A language model's chance of saying yes to a question."""

    scorer = LazyImport("prefdesk.training.scoring.graded:JudgeScorer")
    pass_mark = 0.5

    criterion: Annotated[Name, key("Criterion", "What a good reply does.", basic=True)]
    model: Annotated[Name, key("Judge", "A language model's name or folder.", basic=True)]


class EmbeddingTerm(Term):
    """The cosine between the reply's embedding and the nearest reference's."""

    scorer = LazyImport("prefdesk.training.scoring.similarity:embedding_scorer")
    needs_recipe = True

    model: Annotated[Name, key("Model", "A sentence encoder.", basic=True)] = (
        "sentence-transformers/all-MiniLM-L6-v2"
    )

    def task_needs(self, store: Store) -> Iterator[TaskNeed]:
        yield A_REFERENCE


class LogProbTerm(Term):
    """The log-probability of the reference after the prompt and the reply's reasoning."""

    scorer = LazyImport("prefdesk.training.scoring.similarity:log_prob_scorer")

    model: Annotated[Name, key("Model", "A language model's name or folder.", basic=True)]

    def task_needs(self, store: Store) -> Iterator[TaskNeed]:
        yield A_REFERENCE
