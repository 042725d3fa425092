"""A file that is imported again under another mapping, or by a later release."""

import os
import shutil
from contextlib import contextmanager

import pytest

import prefdesk
from prefdesk import PrefdeskError
from prefdesk.domain.judgement import Preference, Retract
from prefdesk.formats.read import importing
from prefdesk.store.integrity import find_damage
from support.data import pair, write_lines
from support.imports import judgements_in, write_csv, write_workbook

HEAD = ["question", "topic", "left", "right", "draft", "ann", "bo"]
ROWS = [["P", "T1", "x", "y", "z", "1", "1"], ["Q", "T2", "x", "y", "z", "2", "1"]]
COLUMNS = {"prompt": "question", "a": "left", "b": "right", "choice": "ann"}
RIGHT, WRONG = {"1": "a", "2": "b"}, {"1": "b", "2": "a"}


@pytest.fixture
def path(tmp_path):
    return write_csv(tmp_path / "votes.csv", [HEAD, *ROWS])


@pytest.fixture
def read(project, path):
    def with_columns(values=RIGHT, earlier=None, **changes):
        return project.import_file(path, columns=COLUMNS | changes, values=values, earlier=earlier)

    return with_columns


def choices(project):
    return [each[3] for each in judgements_in(project)]


def label_first_task(store):
    task_data = next(store.all_task_data())
    a, b = task_data.by_id
    own = Preference(id="own", a=a, b=b, choice="tie", by="cy", origin="person", shown=(a, b))
    store.add_label(task_data.task.id, own)


@contextmanager
def earlier_release():
    """Its imports record only the file's name, and its unnamed votes have no file's key."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importing, "KEYED", "other")
        patch.setattr(importing, "content_hash", lambda *_: None)
        patch.setattr(importing, "note_import_path", lambda *_: None)
        patch.setattr(importing.RaterFiles, "of", lambda *_: None)
        yield


def test_new_values_replace_the_first_reading_which_can_be_restored(project, store, read, cli):
    read(WRONG)
    label_first_task(store)
    report = read()
    assert choices(project) == ["tie", "a", "b"] and not find_damage(store)
    assert "It replaces the import votes.csv" in " ".join(report["notes"])
    assert not read()["replaced_imports"]
    (first,) = report["replaced_imports"]
    restored = cli("withdraw", project.folder, "--filter", f"import={first}", "--undo")
    assert "both count" in restored.stderr and len(choices(project)) == 5
    project.withdraw({"import": first})
    project.withdraw({"import": "votes.csv"})  # the one that stands
    assert not project.stats()["tasks"]
    project.withdraw({"import": first}, undo=True)
    assert choices(project) == ["b", "tie", "a"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"prompt": "topic"},
        {"b": "draft"},
        {"a": "right", "b": "left"},
        {"reference": "topic"},
        {"by": "=bo"},
        {"origin": "model"},
    ],
)
def test_a_corrected_mapping_leaves_what_a_first_import_would(project, read, path, tmp_path, wrong):
    read(**wrong)
    report = read()
    assert len(report["replaced_imports"]) == 1 and not report["conflicts"]
    with prefdesk.open_project(tmp_path / "fresh", create=True) as fresh:
        fresh.import_file(path, columns=COLUMNS, values=RIGHT)
        assert project.stats() == fresh.stats() and judgements_in(project) == judgements_in(fresh)
    assert [task.get("reference") for task in project.tasks()] == [None, None]


@pytest.mark.parametrize("own_id", [{}, {"id": "vote-1"}])
def test_another_origin_does_not_double_the_votes(project, tmp_path, own_id):
    path = write_lines(tmp_path / "f.jsonl", [pair(choice="a", **own_id)])
    project.import_file(path)
    for origin in ("person", "model", "person"):
        project.import_file(path, columns={"origin": origin})
        assert project.stats()["origins"] == {origin: 1}
    with pytest.raises(PrefdeskError, match="this import was given none"):
        project.import_file(path)


def test_swapping_a_known_layout_replaces_it(project, tmp_path):
    path = write_lines(tmp_path / "f.jsonl", [{"prompt": "P", "chosen": "x", "rejected": "y"}])
    project.import_file(path)
    project.import_file(path, swap=True)
    assert judgements_in(project) == [("preference", "x", "y", "b")]


def test_a_corrected_origin_holds_for_a_new_reading_and_for_new_rows(project, read, path):
    read(WRONG)
    project.set_origin(path, "person")
    read()
    write_csv(path, [HEAD, *ROWS, ["R", *ROWS[0][1:]]])
    read()
    assert project.stats()["origins"] == {"person": 3}


def test_it_asks_before_hiding_what_annotators_did(project, store, read):
    read(b="draft")
    label_first_task(store)
    before = list(project.tasks())
    with pytest.raises(PrefdeskError, match=r"would hide 1 label.*--earlier replace"):
        read()
    assert list(project.tasks()) == before
    (first,) = read(earlier="replace")["replaced_imports"]
    assert choices(project) == ["a", "b"]
    project.withdraw({"import": first}, undo=True)
    assert "tie" in choices(project)


def test_it_asks_before_bringing_a_retracted_vote_back(store, read):
    read()
    task_data = next(store.all_task_data())
    store.add_label(
        task_data.task.id, Retract(id="r", replaces=task_data.judgements[0].id, by="cy")
    )
    with pytest.raises(PrefdeskError, match="would hide 1 label"):
        read(origin="person")


def test_another_judges_column_adds_and_can_itself_be_corrected(project, read):
    read(by="=ann")
    read(WRONG, choice="bo", by="=bo")
    assert len(read(choice="bo", by="=bo")["replaced_imports"]) == 1
    assert sorted(each[3:] for each in judgements_in(project, "by")) == [
        *(("a", "ann"), ("a", "bo"), ("a", "bo"), ("b", "ann"))
    ]


@pytest.mark.parametrize(("earlier", "left"), [("keep", "aaab"), ("replace", "aa")])
def test_another_column_without_a_judge_is_asked_about_once(project, read, earlier, left):
    read()
    with pytest.raises(PrefdeskError, match="It read other columns"):
        read(choice="bo")
    read(choice="bo", earlier=earlier)
    assert not read(choice="bo")["added"]["judgements"]
    assert "".join(sorted(choices(project))) == left


def test_another_sheet_adds_and_the_default_sheet_is_known_by_its_name(project, tmp_path):
    path = write_workbook(tmp_path / "f.xlsx", Ann=[HEAD, *ROWS, ROWS[0]], Bo=[HEAD, *ROWS])
    project.import_file(path, columns=COLUMNS, values=WRONG)
    for part, replaced in (("Bo", 0), ("Ann", 1), ("Bo", 0)):
        report = project.import_file(path, columns=COLUMNS, values=RIGHT, part=part)
        assert len(report["replaced_imports"]) == replaced
    assert sorted(choices(project)) == list("aaabb")


def test_other_data_at_the_same_path_is_kept_and_a_grown_file_is_corrected(project, read, path):
    read(WRONG, by="=ann")
    write_csv(path, [HEAD, *ROWS, ["R", *ROWS[0][1:]]])
    read(by="=ann")
    assert choices(project) == ["a", "b", "a"]
    write_csv(path, [HEAD, *ROWS])
    report = read(by="=bo")
    assert "still stands" in report["notes"][-1] and len(choices(project)) == 5


def test_a_colleagues_reading_of_a_copy_is_replaced_for_everyone(project, read, path, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    read(WRONG)
    project.sync(shared)
    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        other.sync(shared)
        other.import_file(shutil.copy(path, elsewhere), columns=COLUMNS, values=RIGHT)
        other.sync(shared)
    project.sync(shared)
    assert choices(project) == ["a", "b"]


def test_a_held_out_file_is_divided_anew_without_a_conflict(project, store, tmp_path):
    path = write_lines(tmp_path / "test.jsonl", [pair(f"Item {n}", choice="a") for n in range(9)])
    project.import_file(path)
    assert not project.import_file(path, columns={"split": "=auto"})["split_conflicts"]
    assert "train" in {task["split"] for task in project.tasks()}


@pytest.mark.parametrize(
    "misread", [{"prompt": "topic"}, {"system": "topic", "a": "draft", "b": "bo"}]
)
def test_what_an_earlier_release_misread_is_asked_about(project, read, misread):
    with earlier_release():
        read(**misread)
    with pytest.raises(PrefdeskError, match="may have misread"):
        read()
    read(earlier="replace")
    assert [task["prompt"] for task in project.tasks()] == ["P", "Q"]


def test_an_earlier_releases_equal_votes_are_joined_or_replaced(project, read):
    with earlier_release():
        read()
    assert not any(read()["added"].values())
    assert read(origin="person")["replaced_imports"] and project.stats()["origins"] == {"person": 2}


def test_a_new_batch_under_an_earlier_releases_name_is_added_and_pointed_out(project, tmp_path):
    path = tmp_path / "samples.jsonl"
    with earlier_release():
        project.import_file(write_lines(path, [pair("P", "one", "two")]))
    write_lines(path, [pair("P", "three", "four")])
    os.utime(path, (later := path.stat().st_mtime + 60, later))
    assert "may have misread" in project.import_file(path)["notes"][-1]
    assert project.stats()["trajectories"] == 4


@pytest.mark.parametrize("wrong", [{"prompt": "topic"}, {"b": "draft"}, {"by": "topic"}])
def test_a_grown_file_whose_items_are_read_otherwise_is_asked_about(project, read, path, wrong):
    read(**wrong)
    write_csv(path, [HEAD, *ROWS, ["R", *ROWS[0][1:]]])
    with pytest.raises(PrefdeskError, match="some of the same rows"):
        read()
    read(earlier="replace")
    assert choices(project) == ["a", "b", "a"]


def test_another_vote_column_of_the_same_judges_is_asked_about(project, tmp_path):
    path = write_csv(tmp_path / "f.csv", [[*HEAD, "rater"], *([*row, "cy"] for row in ROWS)])
    project.import_file(path, columns=COLUMNS | {"by": "=cy"}, values=RIGHT)
    with pytest.raises(PrefdeskError, match="It read other columns"):
        project.import_file(path, columns=COLUMNS | {"choice": "bo", "by": "rater"}, values=RIGHT)


def test_models_in_another_order_replace_the_first_reading(project, read):
    read(model=["topic", "draft"])
    read(model=["draft", "topic"])
    assert [each["model"] for each in next(project.tasks())["trajectories"]] == ["z", "T1"]


def test_labels_of_another_kind_are_added_and_pointed_out(project, path, read):
    read()
    report = project.import_file(path, columns=COLUMNS | {"choice": (), "grade": ["bo", "bo"]})
    assert "--earlier replace" in report["notes"][-1] and not report["replaced_imports"]


@pytest.mark.parametrize("first", [None, "main"])
def test_a_split_of_what_was_read_otherwise_is_asked_about(project, tmp_path, first):
    (folder := tmp_path / "set").mkdir()
    files = "[{split: train, path: train.csv}, {split: test, path: test.csv}]"
    (folder / "README.md").write_text(
        f"---\nconfigs:\n- config_name: main\n  data_files: {files}\n---\n"
    )
    write_csv(folder / "train.csv", [HEAD, ROWS[0]])
    write_csv(folder / "test.csv", [HEAD, ROWS[1]])
    project.import_file(folder, columns=COLUMNS, values=WRONG, part=first)
    with pytest.raises(PrefdeskError, match="some of the same rows"):
        project.import_file(folder, columns=COLUMNS, values=RIGHT, part="main/train")


def test_a_config_that_changes_the_items_of_an_unchanged_file_is_asked_about(project, tmp_path):
    record = {"fields": {"prompt": "P", "question": "Q", "response": "x"}, "responses": {}}
    path = write_lines(tmp_path / "f.json", [record | {"_server_id": "s"}])
    project.import_file(path)
    (tmp_path / "argilla.yaml").write_text("fields: [{name: question}, {name: response}]")
    with pytest.raises(PrefdeskError, match="the same options"):
        project.import_file(path)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "votes").mkdir()
    write_csv(folder / "one.csv", [HEAD, ROWS[0]])
    write_csv(folder / "two.csv", [HEAD, *([f"Q{n}", "T", n, -n, "z", 2, 2] for n in (1, 2, 3))])
    return folder


def test_another_reading_of_a_folders_file_is_asked_about(project, folder):
    project.import_file(folder, columns=COLUMNS, values=WRONG)
    before = list(project.tasks())
    others = [
        {"columns": COLUMNS, "values": RIGHT},
        {"columns": COLUMNS, "values": RIGHT, "earlier": "replace"},
        {"columns": COLUMNS | {"prompt": "topic"}, "values": WRONG},
        {"columns": COLUMNS, "values": {"1": "none"}},
    ]
    for how in others:
        with pytest.raises(PrefdeskError, match=r"its folder.*--earlier keep.*prefdesk withdraw"):
            project.import_file(folder / "one.csv", **how)
    assert list(project.tasks()) == before
    project.import_file(folder, columns=COLUMNS, values=RIGHT)
    assert choices(project) == list("abbb")
    for earlier in ("keep", None):
        project.import_file(folder / "one.csv", columns=COLUMNS, values=WRONG, earlier=earlier)
    assert sorted(choices(project)) == list("abbbb")


def test_a_folders_file_that_is_read_alike_or_is_new_raises_no_question(project, folder):
    write_lines(folder / "three.jsonl", [{"prompt": "S", "chosen": "x", "rejected": "y"}])
    for name, vote in (("one.csv", "A"), ("two.csv", "B")):
        write_csv(folder / name, [["prompt", "a", "b", "winner"], ["P", "x", "y", vote]])
    project.import_file(folder)
    for name in ("one.csv", "three.jsonl"):
        assert not any(project.import_file(folder / name)["added"].values())
    later = write_csv(folder / "four.csv", [HEAD, ["R", "T", "u", "v", "w", 1, 1]])
    project.import_file(later, columns=COLUMNS, values=RIGHT)
    assert len(choices(project)) == 4
