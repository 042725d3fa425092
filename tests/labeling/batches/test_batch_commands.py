import pytest

from support.batches import make, work


def test_a_batch_is_made_watched_changed_and_handed_on(study, cli):
    folder = study.folder
    new = "new-batch", folder, "pilot", "--filter", "source=web", "--size", 4, "--overlap", 2
    assert "would take 4 tasks, which ask for 8 answers" in cli(*new, "--dry-run").output
    assert not study.batches()
    made = cli(*new, "--person", "ann", "--person", "bo", "--pilot", "--json").json
    assert (made["tasks"], made["answers"], made["matching"]) == (4, 8, 10)
    work(study, "ann")
    work(study, "bo", 2)
    shown = cli("batches", folder, "--json").json
    (batch,) = shown["batches"]
    assert (batch["done"], batch["left"], batch["is_pilot"]) == (6, 2, True)
    assert batch["agreement"][0]["units"] == 2
    assert shown["rest"] == {"tasks": 26, "released": False}
    assert cli("hand-on", folder, "bo", "--to", "cy", "--json").json == {"batches": ["pilot"]}
    paused = cli("batch", folder, "Pilot", "--pause", "--priority", -2, "--json").json
    assert (paused["state"], paused["priority"], paused["is_pilot"]) == ("paused", -2, True)
    assert [(p["name"], p["left"]) for p in paused["people"]] == [("ann", 0), ("bo", 0), ("cy", 2)]
    assert "Open  " in cli("batch", folder, "pilot", "--resume", "--no-pilot").output
    assert (
        "26 tasks in no batch are given out" in cli("batches", folder, "--rest", "release").output
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("new-batch", "MAIN"), "already a batch 'main'"),
        (("new-batch", " "), "one line of text"),
        (("new-batch", "x", "--person", "anne"), "'anne' is not on the roster"),
        (("new-batch", "x", "--person", "ann", "--overlap", 2), "the batch has only 1"),
        (("new-batch", "x", "--filter", "source=wbe"), "no source 'wbe'"),
        (("new-batch", "x", "--filter", "query=absent"), "no task passes"),
        (("new-batch", "x", "--filter", "source=web"), "of 10 matching tasks, none is left"),
        (("batch", "mian", "--close"), "no batch 'mian'"),
        (("batch", "main", "--overlap", 4), "the batch has only 3"),
        (("hand-on", "dee"), "neither on the roster nor in a batch"),
        (("hand-on", "ann", "--to", "Ann"), "their own work"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(study, cli, arguments, message):
    make(study, "main", filters={"source": "web"})
    clock = study.clock()
    assert message in cli(arguments[0], study.folder, *arguments[1:], status=1).output
    assert study.clock() == clock
