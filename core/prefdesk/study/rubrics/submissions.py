"""Each submitted rubric with its state, which every copy works out alike from the events."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.roster import name_key
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.rubric_review import ReviewDecision, RubricReview, RubricSubmission
from prefdesk.errors import BadInput
from prefdesk.store.store import Store
from prefdesk.study.rubrics.merging import merged_criteria

# "revised" has a later submission in its place. "unmerged" was accepted, but a version that was
# saved on another copy at the same time is the newest.
SubmissionState = Literal["waiting", "revised", "unmerged", ReviewDecision]
STATE_WORDS: dict[SubmissionState, str] = {
    "waiting": "Waiting for review",
    "unmerged": "Accepted, but missing from the newest version",
    "returned": "Returned",
    "accepted": "Accepted",
    "rejected": "Rejected",
    "withdrawn": "Withdrawn",
    "revised": "Revised",
}


@dataclass(frozen=True)
class SubmittedRubric:
    """A submission, with its reviews and the submissions that it revises."""

    event: RubricSubmission
    state: SubmissionState
    reviews: Sequence[RubricReview] = ()
    earlier: Sequence["SubmittedRubric"] = ()  # oldest first

    @property
    def review(self) -> RubricReview | None:
        """The one that holds. Of two made apart an acceptance does, since its rubric is stored."""
        replaced = {name for review in self.reviews for name in review.replaces}
        standing = [review for review in self.reviews if review.id not in replaced]
        accepting = [review for review in standing if review.decision == "accepted"]
        return next(reversed(accepting or standing), None)

    @property
    def comment(self) -> str:
        return (self.review and self.review.comment) or ""

    @property
    def needs_review(self) -> bool:
        return self.state in ("waiting", "unmerged")

    @property
    def is_open(self) -> bool:
        """Whether it can still be decided on. A lead may think better of a return."""
        return self.needs_review or self.state == "returned"

    @property
    def is_direct(self) -> bool:
        """Whether its author put it to use, as a lead does, with nobody's review."""
        is_own = all(self.is_by(review.by) for review in self.reviews)
        return self.state == "accepted" and is_own

    def is_by(self, name: str) -> bool:
        return name_key(name) == name_key(self.event.by)

    def dump(self) -> Json:
        event = self.event
        about = {"id": event.id, "state": self.state, "by": event.by, "origin": event.origin}
        shown = {"by", "at", "decision", "comment", "version", "edited"}
        return about | {
            "at": event.at,
            "task": event.task,
            "revises": event.subject,
            "note": event.note,
            "rubric": event.rubric.dump(),
            "reviews": [review.model_dump(include=shown) for review in self.reviews],
        }


def submitted_rubrics(
    store: Store, task: str | None = None, *, of_project: bool = False
) -> list[SubmittedRubric]:
    """All, one task's or the project's own, oldest first. A withdrawn task's are passed over."""
    events = store.events.of(RubricSubmission, task=task, taskless=of_project)
    if not events:
        return []
    reviews = defaultdict(list)
    for review in store.events.of(RubricReview, task=task, taskless=of_project):
        reviews[review.subject].append(review)
    live = live_tasks_among(store, [event.task for event in events if event.task])
    revised = {event.subject for event in events}
    found: dict[str | None, SubmittedRubric] = {}
    for event in events:
        if event.task != event.rubric.task or (event.task and event.task not in live):
            continue
        before = found.get(event.subject)
        earlier = [*before.earlier, before] if before else []
        each = SubmittedRubric(event, "waiting", reviews[event.id], earlier)
        state: SubmissionState = each.review.decision if each.review else "waiting"
        if event.id in revised and state != "accepted":
            state = "revised"
        found[event.id] = replace(each, state=state)
    in_use = _versions_built_on(store, task)
    reviewed = {review.version for of_one in reviews.values() for review in of_one}
    return [
        replace(each, state="unmerged") if _is_unmerged(store, each, in_use, reviewed) else each
        for each in found.values()
    ]


def find_submission(store: Store, start: str, task: str | None = None) -> SubmittedRubric:
    """By the start of its id."""
    found = [
        each for each in submitted_rubrics(store, task) if start and each.event.id.startswith(start)
    ]
    if len(found) != 1:
        how_many = "Several submissions have" if found else "No submission has"
        raise BadInput(f"{how_many} an id that starts with {start!r}")
    return found[0]


def versions_of(store: Store, rubric: Rubric) -> list[Rubric]:
    """The stored versions of the rubric with this name and task, oldest first."""
    return store.rubric_versions(rubric.task).get(rubric.rubric, [])


def as_accepted(store: Store, submission: SubmittedRubric, edited: Rubric | None = None) -> Rubric:
    """The version that accepting would store: its changes, laid over the newest version.

    `edited` is an earlier result with a reviewer's changes, and takes the submission's place.
    """
    stored = submission.review.version if submission.review else None
    proposed = edited or (store.rubric(stored) if stored else submission.event.rubric)
    versions = versions_of(store, proposed)
    if not versions:
        return proposed.model_copy(update={"parent": None})
    newest = versions[-1]
    base = next((each for each in versions if each.version == proposed.parent), None)
    parents = {each.version: each.parent for each in versions}
    by_id = proposed.parent in set(_lineage(newest.version, parents))
    # Its author revised it without knowing that the earlier one had been accepted.
    overtaken = [each.event.rubric for each in submission.earlier if each.state == "accepted"]
    if overtaken and not (edited or stored):
        base, by_id = overtaken[-1], False
    criteria = merged_criteria(
        base.criteria if base else (),
        proposed.criteria,
        () if newest.is_retired and base != newest else newest.criteria,
        {criterion.id for version in versions for criterion in version.criteria},
        by_id=by_id,
    )
    suits = proposed.suits if base and base.suits != proposed.suits else newest.suits
    return newest.retired(False).model_copy(update={"criteria": criteria, "suits": suits})


def version_authors(submissions: Sequence[SubmittedRubric]) -> dict[str, str]:
    """Who wrote and who accepted each stored version, in words. An imported one has no entry."""
    found: dict[str, str] = {}
    for each in submissions:
        event = each.event
        author = event.by if event.origin == "person" else f"{event.by} ({event.origin})"
        for review in each.reviews:
            verb = "edited and accepted" if review.edited else "accepted"
            more = "" if each.is_by(review.by) else f", {verb} by {review.by}"
            if review.version:
                found.setdefault(review.version, f"by {author}{more}")
    return found


def live_tasks_among(store: Store, tasks: Sequence[str]) -> set[str]:
    sql = "SELECT id FROM live_tasks WHERE id IN (SELECT value FROM json_each(?))"
    return {task for (task,) in store.db.rows(sql, (to_json(list(tasks)),))}


def _versions_built_on(store: Store, only: str | None) -> set[str]:
    """Each rubric's newest version, and those that it descends from."""
    sql = f"""SELECT task, name, id, json_extract(body, '$.parent') FROM live_rubrics
              {"WHERE task = :only" if only else ""} ORDER BY place"""
    newest = {}
    parents = {}
    for task, name, version, parent in store.db.rows(sql, {"only": only}):
        newest[task, name] = version
        parents[version] = parent
    return {older for version in newest.values() for older in _lineage(version, parents)}


def _lineage(version: str | None, parents: Mapping[str, str | None]) -> Iterator[str]:
    """A version's id is a hash that covers its parent's, so there is no cycle."""
    while version:
        yield version
        version = parents.get(version)


def _is_unmerged(
    store: Store, submission: SubmittedRubric, in_use: set[str], reviewed: set[str | None]
) -> bool:
    stored = {review.version for review in submission.reviews if review.version}
    if submission.state != "accepted" or stored & in_use:
        return False
    versions = versions_of(store, submission.event.rubric)
    if not versions or versions[-1].is_retired:
        return False
    since = takewhile(lambda each: each.version not in stored, reversed(versions))
    if any(each.version not in reviewed for each in since):
        return False  # an imported file replaces what came before it, whatever its parent
    return as_accepted(store, submission).criteria != versions[-1].criteria
