"""Label Studio's and Argilla's exports."""

import json

import numpy
import pytest

from prefdesk import PrefdeskError
from prefdesk.model.masks import to_pixels
from support.data import write_lines
from support.imports import SAMPLES, png, said, write_csv

GREEN, BLUE = "🙂 The sky is green.", "The sky is blue."


@pytest.fixture
def studio(project, tmp_path):
    (tmp_path / "i.png").write_bytes(png("red", (20, 10)))

    def read(data, kind, value, to, **how):
        result = {"type": kind, "value": value, "from_name": "q", "to_name": to}
        result |= {"original_width": 20, "original_height": 10}
        sheet = {"completed_by": 3, "lead_time": 2.5, "result": [result]}
        task = {"id": 1, "data": {"prompt": "P"} | data, "annotations": [sheet]}
        return project.import_file(write_lines(tmp_path / "f.json", [task]), **how)

    return read


def pixels(store):
    (case,) = store.cases()
    return to_pixels(case.judgements[0].region.mask, 100)


def test_pairwise_sides_are_asked_for_or_found_in_the_config(project, studio, tmp_path):
    given = {"u": "x", "v": "y"}, "pairwise", {"selected": "left"}, "q"
    with pytest.raises(PrefdeskError, match="--map a=LEFT --map b=RIGHT"):
        studio(*given)
    (tmp_path / "config.xml").write_text(
        '<View><Text name="l" value="$v"/><Text name="r" value="$u"/>'
        '<Pairwise name="q" toName="l,r"/></View>'
    )
    studio(*given)
    assert said(project, "by", "origin", "seconds") == [
        ("preference", "y", "x", "a", "3", "person", 2.5)
    ]
    assert studio(*given, columns={"a": "v", "b": "u"})["joined"]["judgements"] == 1


@pytest.mark.parametrize(
    "ranker", [["2", "1"], {"rank": ["2", "1"]}, {"best": ["2"], "bad": ["1"]}]
)
def test_each_shape_of_ranker(project, studio, ranker):
    items = [{"id": 1, "body": "x"}, {"id": 2, "body": "y"}]
    studio({"items": items}, "ranker", {"ranker": ranker}, "results")
    assert said(project) == [("ranking", [["y"], ["x"]])]


@pytest.mark.parametrize(("start", "text"), [(14, "green"), (13, "green"), (14, None)])
def test_a_span_lands_on_its_word_in_either_unit(project, studio, start, text):
    value = {"start": start, "end": start + 5, "text": text, "labels": ["Wrong"]}
    studio({"text": GREEN}, "labels", value, "text")
    assert said(project, "region") == [("mark", GREEN, "bad", {"step": 0, "span": [13, 18]})]


def test_a_box_in_percent_and_an_image_beside_the_export(project, studio):
    value = {"x": 10, "y": 20, "width": 30, "height": 90, "rectanglelabels": ["Nice"]}
    data = {"image": "/data/upload/4/i.png"}
    report = studio(data, "rectanglelabels", value, "image", values={"nice": "good"})
    assert said(project, "tag", "region") == [
        ("mark", "(media)", "good", "Nice", {"step": 0, "box": [0.1, 0.2, 0.4, 1.0]})
    ]
    assert not report["left_out"]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("polygon", {"points": [[40, 20], [50, 20], [50, 80], [40, 80]]}),
        ("rectangle", {"x": 50, "y": 20, "width": 30, "height": 20, "rotation": 90}),
    ],
)
def test_polygons_and_turned_boxes_become_masks(studio, store, kind, value):
    studio({"image": "i.png"}, kind, value, "image")
    wanted = numpy.zeros((10, 20), bool)
    wanted[2:8, 8:10] = True
    assert (pixels(store) == wanted).all()


def test_a_brush_as_its_own_library_wrote_it(project, store):
    project.import_file(SAMPLES / "label-studio-brush.json")
    wanted = numpy.zeros((8, 12), bool)
    wanted[1:6, 2:4] = wanted[5, 2:9] = wanted[0, 11] = True
    assert (pixels(store) == wanted).all()


def test_choices_are_votes_or_thumbs_and_the_rest_is_named(project, studio):
    studio({"answer1": "x", "answer2": "y"}, "choices", {"choices": ["Answer 2"]}, "prompt")
    studio({"response": "z"}, "choices", {"choices": ["Helpful"]}, "response")
    assert said(project) == [("preference", "x", "y", "b"), ("mark", "z", "good")]
    report = studio({"response": "z"}, "keypointlabels", {"x": 1}, "response")
    assert report["left_out"] == {"results of the type keypointlabels (q)": 1}


@pytest.mark.parametrize("form", ["JSON-MIN", "CSV"])
def test_a_pairwise_vote_in_a_flat_export_is_a_preference(project, tmp_path, form):
    row = {"prompt": "P", "answer1": "x", "answer2": "y", "pw": [{"selected": "right"}]}
    row |= {"id": 1, "annotator": 3, "annotation_id": 7, "lead_time": 2.5}
    if form == "CSV":
        cells = [json.dumps(cell) if isinstance(cell, list) else cell for cell in row.values()]
        project.import_file(write_csv(tmp_path / "f", [list(row), cells]))
    else:
        project.import_file(write_lines(tmp_path / "f", [row]))
    assert said(project, "by", "seconds") == [("preference", "x", "y", "b", "3", 2.5)]


def test_argilla_s_flat_records_keep_only_what_was_submitted(project):
    report = project.import_file(SAMPLES / "argilla-flat.json")
    votes = [each[1:] for each in said(project, "origin") if each[0] in ("preference", "ranking")]
    assert votes == [
        (GREEN, BLUE, "b", "person"),
        ([[BLUE], [GREEN]], "person"),
        (GREEN, BLUE, "b", "model"),
        ([[BLUE], [GREEN]], "model"),
        ("4", "5", "a", "person"),
        ([["5"], ["4"]], "person"),
    ]
    assert (report["left_out"]["draft answers"], report["left_out"]["discarded answers"]) == (2, 1)
    assert next(project.judgements())["note"] == "The sky is not green."


def test_argilla_s_saved_settings_place_its_spans(project):
    report = project.import_file(SAMPLES / "argilla-disk")
    assert ("mark", GREEN, "bad", {"step": 0, "span": [13, 18]}) in said(project, "region")
    assert report["new_records"] == 3
    assert any("does not mark drafts" in note for note in report["notes"])
    again = project.import_file(SAMPLES / "argilla-nested.json")
    assert not any(again["added"].values())
