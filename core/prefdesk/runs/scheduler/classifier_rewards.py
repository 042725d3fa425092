"""Whether a run can use the classifiers in its reward: outside models, and runs with that head."""

from collections.abc import Sequence
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.method import method_of
from prefdesk.recipes.model_traits import model_config, run_recipe
from prefdesk.rewards.classifiers import scored_label
from prefdesk.rewards.terms.base import Term
from prefdesk.rewards.terms.model_terms import ClassifierTerm, RunTerm
from prefdesk.runs.export.public_names import hub_model


def classifier_problem(terms: Sequence[Term], values: Json, project: Path) -> str | None:
    """`values` are the run's keys. A model that is not downloaded yet is checked when it loads."""
    for term in (term for term in terms if isinstance(term, ClassifierTerm)):
        if method_of(values.get("method", "")).policy not in (None, "text"):
            return f"{term.model} would read text, and this policy writes none"
        problem = _model_problem(term, project)
        if problem:
            return problem
    return _units_problem(terms, values, project)


def _model_problem(term: ClassifierTerm, project: Path) -> str | None:
    address = term.address(project)
    config = model_config(address, project)
    if not config:
        is_folder = hub_model(address) is None
        return f"{term.model} is not a folder with a whole model in it" if is_folder else None
    try:
        scored_label(term.model, config, term.label)
    except PrefdeskError as error:
        return str(error)
    return None


def _units_problem(terms: Sequence[Term], values: Json, project: Path) -> str | None:
    """A classifier head can score each turn as a reply, but nothing smaller."""
    whole = [
        term
        for term in terms
        if isinstance(term, RunTerm)
        and term.by != "turn"
        and run_recipe(term.run, project).get("head") == "classifier"
    ]
    if not whole:
        return None
    needing: list[str] = [term.shaping for term in whole if term.is_shaped_by_step]
    if values.get("search") in ("beam", "guided"):
        needing.append(values["search"])
    has_local = any(term.is_local for term in terms if term not in whole)
    if values.get("credit") in ("span", "step") and not has_local:
        needing.append(f"credit by {values['credit']}")
    if not needing:
        return None
    return (
        f"{needing[0]} needs scores of a reply's pieces, and {whole[0].run} has a classifier head: "
        "train a reward with `head` as units"
    )
