import pytest

from support.data import pair


def test_a_roster_is_made_changed_and_counted(cli, project):
    project.add([pair("Q1", choice="a", by="ANN", origin="person"), pair("Q2")])
    assert "no roster" in cli("team", project.folder).stdout
    made = "--lead", "lea", "--add", "Ann", "--add", "bo", "--share", "LEA=0", "--overlap", 2
    assert cli("team", project.folder, *made, "--json").json == {
        "members": [
            {"name": "Ann", "role": "annotator", "share": 1, "done": 1, "total": 2},
            {"name": "bo", "role": "annotator", "share": 1, "done": 0, "total": 2},
            {"name": "lea", "role": "lead", "share": 0, "done": 0, "total": 0},
        ],
        "overlap": 2,
        "gold_every": 20,
        "repeat_every": 50,
    }
    result = cli("team", project.folder, "--remove", "Bo", "--lead", "ann")
    assert result.stdout.splitlines()[0] == "Ann  lead       share 1     1 of 2 done"
    assert "needs 2 people, and only 1" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--remove", "bo"), "'bo' is not on the roster"),
        (("--share", "bo=2"), "'bo' is not on the roster"),
        (("--share", "ann=nan"), "member 'ann': 'share'"),
        (("--add", " "), "'name' should be one line"),
    ],
)
def test_a_bad_change_is_refused_whole(cli, project, arguments, cause):
    assert cause in cli("team", project.folder, "--add", "ann", *arguments, status=1).stderr
    assert cli("team", project.folder, "--json").json["members"] == []
