"""A reward recipe: a list of terms and how they combine, in the project's `rewards` folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import tomli_w
from pydantic import ValidationError

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, BadInput, field_problems, suggest
from prefdesk.rewards.terms.base import TERMS, AbsentTerm, ExecutedTerm, JudgedTerm, Term
from prefdesk.system.file_names import is_plain_name, listed, why_unportable
from prefdesk.system.files import read_toml, replacing

COMBINE = ("weight", "gate", "priority")


@dataclass(frozen=True)
class RewardTerms:
    """A reward recipe: its terms, like TRL's `reward_funcs`, and how their scores combine."""

    terms: tuple[Term, ...]
    combine: str = "weight"

    @classmethod
    def parse(cls, fields: Json, *, allow_absent: bool = False) -> Self:
        """With `allow_absent`, a term of an unknown kind is an `AbsentTerm`."""
        for unknown in fields.keys() - {"terms", "combine"}:
            raise BadInput(f"unknown key {unknown!r}: {suggest(unknown, ['terms', 'combine'])}")
        combine = fields.get("combine", "weight")
        if combine not in COMBINE:
            raise BadInput(f"unknown 'combine' {combine!r}: {suggest(str(combine), COMBINE)}")
        given = fields.get("terms")
        if not isinstance(given, list) or not given or not all(isinstance(t, dict) for t in given):
            raise BadInput("it needs at least one table of [[terms]]")
        terms: list[Term] = []
        for number, term in enumerate(given, 1):
            if allow_absent and str(term.get("kind")) not in TERMS:
                terms.append(AbsentTerm.parse(term))
                continue
            try:
                terms.append(read_term(term))
            except BadFields as error:
                raise BadInput(f"term {number}: {error}") from None
        if terms[0].shaping == "renorm":
            raise BadInput("term 1: renorm goes by the first term's outcome, so it must come later")
        return cls(tuple(terms), combine)

    @classmethod
    def of_run(cls, name: str) -> Self:
        return cls((TERMS["run"].model_validate({"kind": "run", "run": name}),))

    @classmethod
    def of_classifier(cls, model: str) -> Self:
        return cls((read_term({"kind": "classifier", "model": model}),))

    @classmethod
    def of_kind(cls, name: str) -> Self | None:
        """The reward that is one term, named by its kind. None unless that term stands alone."""
        if name in TERMS and _stands_alone(TERMS[name]):
            return cls((read_term({"kind": name}),))
        return None

    def dump(self) -> Json:
        terms = [
            {"kind": term.kind} | term.model_dump(exclude_defaults=True) for term in self.terms
        ]
        return {"combine": self.combine, "terms": terms}

    def reweighed(self, weights: Mapping[str, float]) -> Self:
        """`weights` is by the terms' names."""
        terms = (
            term.model_copy(update={"weight": weights.get(name, term.weight)})
            for name, term in zip(self.names, self.terms, strict=True)
        )
        return replace(self, terms=tuple(terms))

    def with_runs(self, runs: Mapping[str, str]) -> Self:
        """The same, with other runs in place of some."""

        def swapped(term: Term) -> Term:
            named = {key: getattr(term, key, "") for key in ("run", "model")}
            return term.model_copy(update={k: runs[v] for k, v in named.items() if v in runs})

        return replace(self, terms=tuple(map(swapped, self.terms)))

    @property
    def names(self) -> list[str]:
        """Each term's, with a number where two would be the same."""
        plain = [term.name or getattr(term, "run", None) or term.kind for term in self.terms]
        return [n if plain.count(n) == 1 else f"{n} {place}" for place, n in enumerate(plain, 1)]

    @property
    def runs(self) -> set[str]:
        return {run for term in self.terms if (run := getattr(term, "run", None))}

    @property
    def servers(self) -> list[str]:
        named = (term.server for term in self.terms if isinstance(term, JudgedTerm))
        return list(dict.fromkeys(filter(None, named)))

    @property
    def runs_replies(self) -> bool:
        return any(isinstance(term, ExecutedTerm) for term in self.terms)

    @property
    def sends_images(self) -> bool:
        return any(
            term.server and term.send_images for term in self.terms if isinstance(term, JudgedTerm)
        )

    @property
    def needs(self) -> set[str]:
        """Its runs and its models, since a model may be a run too."""
        return self.runs | {model for term in self.terms if (model := getattr(term, "model", None))}


def standalone_terms() -> list[str]:
    """The kinds of term that need no keys, and so are rewards by their names alone."""
    return [kind for kind, term in TERMS.items() if _stands_alone(term)]


def _stands_alone(term: type[Term]) -> bool:
    required = {key for key, field in term.model_fields.items() if field.is_required()}
    return required <= {"kind"} and not term.needs_recipe


def read_term(fields: Json) -> Term:
    """An empty value means "not set", as in a form."""
    kind = fields.get("kind")
    if not isinstance(kind, str) or kind not in TERMS:
        raise BadFields({"kind": f"unknown kind {kind!r}: {suggest(str(kind), TERMS)}"})
    try:
        return TERMS[kind].model_validate({k: v for k, v in fields.items() if v not in ("", None)})
    except ValidationError as error:
        problems = field_problems(error).items()
        found = {
            path or "kind": why.replace("is missing", "needs a value") for path, why in problems
        }
        raise BadFields(found) from None


def recipe_names(project: Path) -> list[str]:
    return sorted(path.stem for path in listed(project / "rewards", "*.toml"))


def recipe_path(project: Path, name: str) -> Path:
    if not is_plain_name(name):
        rule = "A name is up to 64 letters and digits, with spaces, dots or dashes between."
        raise BadInput(why_unportable(name) if name.isalnum() and len(name) <= 64 else rule)
    return project / "rewards" / f"{name}.toml"


def load_recipe(path: Path, *, allow_absent: bool = False) -> RewardTerms:
    try:
        return RewardTerms.parse(read_toml(path), allow_absent=allow_absent)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def save_recipe(path: Path, recipe: RewardTerms) -> None:
    with replacing(path) as stream:
        stream.write(tomli_w.dumps(recipe.dump()))
