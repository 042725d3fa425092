import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefdesk.errors import Cancelled
from prefdesk.report.plots import PlotLine, curves, reduced
from prefdesk.report.writing import ReportRequest, write_report
from support.data import pair


def test_the_command_replaces_only_its_own_unchanged_files(project, cli, tmp_path):
    project.add([pair(choice="a", by="ann", origin="person")])
    page, hours = tmp_path / "out" / "study.html", tmp_path / "out" / "hours.csv"
    command = ("report", project.folder, "-o", page, "--hours", hours)
    assert "with pseudonyms" in cli(*command).output
    printed = cli(*command, "--names", "--json").json
    assert printed["files"] == [str(page), str(hours)]
    assert [row["annotator"] for row in printed["annotators"]] == ["ann"]
    page.unlink()
    hours.write_text("mine")
    assert "has been changed" in cli(*command, status=1).output
    assert hours.read_text() == "mine" and not page.exists()
    cli(*command, "--force")
    assert hours.read_text(encoding="utf-8-sig").startswith("annotator,")


def test_wrong_files_are_refused(project, cli, tmp_path):
    cli("report", project.folder, status=2)
    for path, why in (
        (project.folder / "project.db", "own database"),
        (project.folder / "runs" / "report.html", "own files"),
        (tmp_path / "report.pdf", "should end in .html"),
    ):
        assert why in cli("report", project.folder, "-o", path, "--force", status=1).output


def test_cancelling_at_the_last_moment_leaves_no_file(store, tmp_path):
    def progress(done, _=""):
        if done == 1:
            raise Cancelled

    request = ReportRequest(tmp_path / "out" / "a.html", tmp_path / "out" / "a.csv")
    with pytest.raises(Cancelled):
        write_report(store, request, progress)
    assert not (tmp_path / "out").exists()


def test_a_long_curve_keeps_its_ends_and_spikes():
    kept = reduced(dict.fromkeys(range(100_000), 0.0) | {501: 9.0, 502: -9.0})
    assert len(kept) <= 402
    assert {(0, 0), (501, 9), (502, -9), (99_999, 0)} <= set(kept)


@given(st.dictionaries(st.integers(0, 10**7), st.floats(-1e30, 1e30), min_size=1), st.booleans())
def test_every_point_of_a_curve_is_inside_its_picture(points, share):
    drawn = curves("Loss", [PlotLine("Loss", points)], share=share)
    places = [
        tuple(map(float, x.split(","))) for x in re.search('points="(.*?)"', drawn)[1].split()
    ]
    assert len(places) == len(points)
    assert all(0 <= x <= 300 and 0 <= y <= 170 for x, y in places)
