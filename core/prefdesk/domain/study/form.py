"""The versions of a project's form and guidelines, which labels name in their `form`."""

from dataclasses import dataclass
from functools import lru_cache

from prefdesk.domain.content import content_id
from prefdesk.domain.project_settings import ProjectSettings

# These decide who gets which item, and change nothing that an annotator reads or is asked.
NOT_OF_THE_FORM = {"active", "review_rubrics", "overlap", "gold_every", "repeat_every"}
# Starts the settings key of each worked example, whose value is a hash of it, or "" once removed.
# So examples have a history as the form has, which quotes no task and outlasts an erasure.
EXAMPLE_KEY = "worked example "
_ID_LENGTH = 12


@dataclass(frozen=True)
class FormVersion:
    """One state of the form and guidelines. A return to an earlier state is that version again."""

    id: str
    number: int  # from 1, the same on every copy that has the same changes
    settings: ProjectSettings
    at: str | None  # when it was first saved. None for the defaults that a project starts with
    examples: frozenset[str] = frozenset()  # a hash of each worked example


@lru_cache(8)
def form_version(settings: ProjectSettings, examples: frozenset[str] = frozenset()) -> str:
    """A hash of what differs from the defaults, so that a new setting changes no earlier id."""
    design = settings.model_dump(exclude=NOT_OF_THE_FORM, exclude_defaults=True)
    design |= {EXAMPLE_KEY: sorted(examples)} if examples else {}
    return content_id("form", design)[:_ID_LENGTH]
