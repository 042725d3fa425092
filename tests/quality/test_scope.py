"""`prefdesk quality --filter`."""

import pytest

from prefdesk.domain.study.batch import batch_id
from prefdesk.domain.study.form import form_version
from quality.details import RULING, task
from quality.simulated import vote
from support.batches import make, staff


@pytest.fixture
def study(project, store):
    """A pilot on which people differ, and after new guidelines a main batch on which they agree."""
    first = form_version(store.project_settings())
    second = form_version(store.change_project_settings({"guidelines": "Prefer the true one."}))
    pilot = {"batch": batch_id("pilot"), "form": first, "at": "2026-03-01T12:00:00"}
    main = {"batch": batch_id("main"), "form": second, "at": "2026-03-09T23:59:00"}
    ruled = [vote("ann", "x", **pilot), vote("bo", "y", **pilot), vote("lead", "y", **RULING)]
    agreed = [vote("ann", "y", **main), vote("bo", "y", **main)]
    staff(store, tasks=2)
    make(store, "pilot", size=1)
    make(store, "main")
    project.add(
        [
            task(ruled, prompt="First", source="forum"),
            task(agreed, prompt="Second", source="forum"),
            task(agreed, prompt="Third", source="exams"),
            task([vote("cy", "x")], prompt="Fourth"),
        ]
    )
    return project.folder


@pytest.mark.parametrize(
    ("filters", "items", "rulings"),
    [
        ([], 4, 1),
        (["batch=pilot"], 1, 1),
        (["batch=main"], 2, 0),
        (["source=forum"], 2, 1),
        (["source=forum", "form=2"], 1, 0),
        (["form=1"], 1, 1),
        (["since=2026-03-09"], 2, 0),
        (["until=2026-03-09"], 3, 1),
        (["since=2026-03-01", "until=2026-03-01"], 1, 1),
    ],
)
def test_figures_are_of_the_answers_that_pass(study, cli, filters, items, rulings):
    options = [word for each in filters for word in ("--filter", each)]
    found = cli("quality", study, *options, "--json").json
    assert found["origins"]["person"]["items"] == items
    assert [each["ruled"] for each in found["disputes"]] == [True] * rulings


def test_it_says_when_nothing_passes(study, cli):
    assert "No judgements pass" in cli("quality", study, "--filter", "since=2030-01-01").output


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        (["batch=pilto"], "no batch 'pilto'"),
        (["source=forun"], "no source 'forun'"),
        (["form=3"], "its last is 2"),
        (["since=1 March"], "YYYY-MM-DD"),
        (["since=2026-03-02", "until=2026-03-01"], "is after the last"),
        (["judge=ann"], "unknown filter 'judge'"),
        (["batch="], "has no value"),
    ],
)
def test_a_filter_that_names_nothing_is_refused(study, cli, filters, message):
    options = [word for each in filters for word in ("--filter", each)]
    assert message in cli("quality", study, *options, status=1).output
