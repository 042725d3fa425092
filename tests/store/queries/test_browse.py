"""Searching, filtering and withdrawing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import prefdesk
from prefdesk.domain.judgement import Mark, Retract
from prefdesk.errors import Cancelled
from prefdesk.formats.read.importing import import_file
from prefdesk.labeling.session import LabelSession
from prefdesk.store.integrity import find_damage
from prefdesk.store.queries.browse import Filters, choices, import_rows, judgement_rows, task_rows
from prefdesk.store.search import catch_up
from prefdesk.store.withdrawals import set_withdrawn
from prefdesk.system.progress import no_progress
from support.data import everything, pair, write_lines
from support.texts import tricky


def found(store, query="", **filters):
    catch_up(store.db, no_progress)
    return [row.task.steps[0].parts[0].text for row in task_rows(store, Filters(query, **filters))]


@pytest.mark.parametrize(
    ("query", "prompts"),
    [
        ("kettle sorry", ["A kettle"]),
        ("CAFE", ["A lamp"]),
        ("sor", ["A kettle"]),
        ("sor ", []),
        ('"very sorry"', ["A kettle"]),
        ('"sorry very"', []),
        ("喜欢", ["A lamp"]),
        ("欢喜", []),
        ("café\0我", ["A lamp"]),
        ("kettle OR lamp", []),
        ("100%'; --", ["A kettle"]),
    ],
)
def test_search(project, store, query, prompts):
    project.add(
        [pair("A kettle", "I am very\nsorry, 100%"), pair("A lamp", "Café \ud83d 我喜欢猫")]
    )
    assert found(store, query) == prompts


@given(tricky | st.text('"*^:(){}-+ aNEOR'))
def test_no_query_is_an_error(store, query):
    assert found(store, query) == judgement_rows(store, Filters(query)) == []


def test_search_follows_notes_and_their_retraction(project, store):
    project.add(pair())
    task_data = next(store.all_task_data())
    store.add_label(
        task_data.task.id, Mark(id="m", on=task_data.trajectories[0].id, verdict="bad", note="curt")
    )
    assert found(store, "curt one") == ["Q"]
    store.add_label(task_data.task.id, Retract(id="r", replaces="m"))
    assert (found(store, "curt"), found(store, "one")) == ([], ["Q"])


def test_cancelling_while_indexing_keeps_the_import_and_the_search(store, tmp_path):
    def cancel_late(_):
        if store.task_count():
            raise Cancelled

    import_file(store, write_lines(tmp_path / "f", [pair()]), progress=cancel_late)
    assert found(store, "two") == ["Q"]


def test_each_filter(project, store, tmp_path):
    project.import_file(everything(tmp_path))
    project.add({"prompt": "Sampled", "trajectories": [{"text": "t", "run": "grpo-1"}]})
    offered = choices(store)
    assert offered == {
        "judge": ["ann"],
        "origin": ["model", "person", "unknown"],
        "tag": ["wrong call"],
        "rubric": ["help"],
        "source": ["faq"],
        "run": ["grpo-1"],
    }
    for name, (value, *_) in offered.items():
        assert found(store, **{name: value}) == ["Sampled" if name == "run" else "See"]
    assert found(store, state="unlabelled") == ["Unanswered", "Sampled"]
    assert found(store, judge="ann", origin="model") == []
    for query in ("", "idea"):
        (row,) = judgement_rows(store, Filters(query, rubric="help"))
        assert (row.judgement.value, row.asked.text) == (3, "Good?")


def test_withdrawing_an_import_takes_only_what_it_alone_brought(project, store, tmp_path):
    project.add(pair("shared", "a", "b", choice="a"))
    before = list(project.tasks())
    bad = [pair("shared", "a", "wrong", choice="b", id="j") | {"source": "bad"}, pair("only")]
    project.import_file(write_lines(tmp_path / "bad.jsonl", bad))
    session = LabelSession(store, "ann")
    while session.current:
        session.answer("tie")
    whole, record = list(project.tasks()), import_rows(store, Filters("BAD"))[0].id

    set_withdrawn(store, "import", record, True, "ann")
    (left,) = project.tasks()
    own = left["judgements"].pop()
    assert [left] == before and set(own["shown"]) == {t["id"] for t in left["trajectories"]}
    assert found(store, "wrong") == found(store, source="bad") == find_damage(store) == []
    assert project.export(tmp_path / "out.jsonl")["left_out"] == {"withdrawn tasks and imports": 1}
    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        assert other.import_file(tmp_path / "out.jsonl")["added"]["judgements"] == 2

    set_withdrawn(store, "import", record, False, "ann")
    assert list(project.tasks()) == whole and found(store, "wrong") == ["shared"]


def test_a_mended_file_can_follow_a_withdrawn_one_and_brings_its_labels_back(project, store):
    project.add(pair(choice="a", id="j"))
    LabelSession(store, "ann").answer("tie")
    set_withdrawn(store, "import", import_rows(store, Filters())[0].id, True, "ann")
    assert project.stats()["judgements"] == {}
    project.add(pair(choice="b", id="j"))
    assert [j["choice"] for j in project.judgements()] == ["tie", "b"]


def test_a_withdrawn_task_stays_out_until_it_is_restored(project, store):
    project.add([pair("Q1", choice="a"), pair("Q2")])
    session = LabelSession(store, "ann")
    task = session.current.task
    set_withdrawn(store, "task", task.id, True, "ann")
    assert session.refresh() and session.current.task.prompt == "Q1"
    assert "1 task of the file stayed withdrawn" in project.add(pair("Q2"))["notes"][0]
    assert (project.stats()["trajectories"], found(store, state="withdrawn")) == (2, ["Q2"])
    set_withdrawn(store, "task", task.id, False, "ann")
    assert found(store, "two") == ["Q1", "Q2"]


def test_an_import_is_found_by_its_name_in_any_letter_case(project, store, tmp_path):
    for name in ("Опрос.jsonl", "other.jsonl"):
        project.import_file(write_lines(tmp_path / name, [pair(name)]))
    assert [row.file for row in import_rows(store, Filters("опрос"))] == ["Опрос.jsonl"]
    assert [row.file for row in import_rows(store, Filters(), 1)] == ["Опрос.jsonl"]


@pytest.mark.parametrize(
    ("query", "same", "other"),
    [
        ("काम", "यह काम है", "कीमा और कोमा"),
        ("दिन", "एक दिन", "दान"),
        ("কাল", "আজ কাল", "কুল"),
        ("படி", "நன்றாக படி", "பாடு"),
        ("กิน", "ฉันกินข้าว", "ฉันกันข้าว"),
        ("มา", "เขามาแล้ว", "ม้าวิ่ง"),
        ("ទឹក", "ខ្ញុំផឹកទឹកដោះ", "ខ្ញុំទុកវា"),
        ("\u095b\u0930\u093e", "\u091c\u093c\u0930\u093e", "\u091c\u0930\u093e"),
        ("كتب", "كَتَبَ", "كاتب"),
        ("cafe", "cafe\u0301", "cave"),
        ("love", "❤\ufe0flove", "glove"),
    ],
)
def test_vowel_signs_stay_inside_words(project, cli, query, same, other):
    project.add([pair(same), pair(other)])
    lines = cli("export", project.folder, "--filter", f"query={query}").stdout.splitlines()
    assert [json.loads(line)["prompt"] for line in lines] == [same]
