"""The versions of a project's form and guidelines, which labels name in their `form`."""

from dataclasses import dataclass
from functools import lru_cache

from prefdesk.domain.content import content_id
from prefdesk.domain.project_settings import ProjectSettings

# These decide who gets which item, and change nothing that an annotator reads or is asked.
NOT_OF_THE_FORM = {"active", "review_rubrics", "overlap", "gold_every", "repeat_every"}
_ID_LENGTH = 12


@dataclass(frozen=True)
class FormVersion:
    """One state of the form and guidelines. A return to an earlier state is that version again."""

    id: str
    number: int  # from 1, the same on every copy that has the same changes
    settings: ProjectSettings
    at: str | None  # when it was first saved. None for the defaults that a project starts with


@lru_cache(8)
def form_version(settings: ProjectSettings) -> str:
    """A hash of what differs from the defaults, so that a new setting changes no earlier id."""
    design = settings.model_dump(exclude=NOT_OF_THE_FORM, exclude_defaults=True)
    return content_id("form", design)[:_ID_LENGTH]
