"""The form that a lead designs, as a session applies it, and its versions and files."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import prefdesk
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.region import Region
from prefdesk.domain.study.form import form_version
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.formats.write.known import FORMATS
from prefdesk.formats.write.pseudonymous_bundle import save_pseudonymous_bundle
from prefdesk.labeling.answers import offered
from prefdesk.labeling.form.design import Design, read_design
from prefdesk.labeling.form.preview import trial_project
from prefdesk.labeling.form.requirements import Incomplete
from prefdesk.labeling.progress import tally
from prefdesk.labeling.session import LabelSession
from prefdesk.store.queries.form_versions import form_versions
from prefdesk.store.store import Store
from prefdesk.targets.labels import LabelFilter
from support.media import line

RUBRIC = {
    "rubric": "care",
    "criteria": [{"id": "kind", "text": "Kind"}, {"id": "true", "text": "True"}],
}
QUESTIONS = [
    {"id": "clear", "text": "Is it clear?", "choices": ["Yes", "No"], "required": True},
    {"id": "topics", "text": "Topics", "kind": "choices", "choices": ["Law", "=Tax", "7"]},
    {"id": "else", "text": "Anything else?", "kind": "text"},
]
PAIR = line("Q", "text", ["one reply", "another"])
WORD = Region(step=0, span=(0, 3))


@pytest.fixture
def start(project, store):
    def session(*lines, **settings):
        project.add(lines)
        project.settings(**settings)
        return LabelSession(store, "ann")

    return session


def lacking(session, answer):
    with pytest.raises(Incomplete):
        session.answer(answer)
    return [each.part for each in session.missing]


def grade_all(session):
    rubric = session.current.rubrics[0].rubric
    for side in session.current.ids:
        for criterion in rubric.criteria:
            session.change(session.current.annotation.graded(rubric, criterion.id, side, 1))


def respond(session, *answers):
    for question, answer in zip(session.project_settings.questions, answers, strict=False):
        session.change(session.current.annotation.responded(question, session.current.ids, answer))


def note(session, text):
    session.edit_draft(replace(session.current.annotation, note=text))


def kinds(project):
    return sorted(judgement["kind"] for judgement in project.judgements())


def test_an_answer_counts_only_with_every_required_part(project, store, start):
    required = ["grades", "note", "tags", "review"]
    session = start(RUBRIC, PAIR, rubrics=["care"], require=required, questions=QUESTIONS)
    sides = session.current.ids
    session.change(session.current.annotation.marked((sides[0], WORD), "bad"))
    assert not session.missing
    assert lacking(session, "a_better") == ["grades", "tags", "review", "questions", "note"]
    grade_all(session)
    session.change(session.current.annotation.tagged((sides[0], WORD), "Rude", ""))
    session.change(session.current.annotation.reviewed(sides[0], True))
    respond(session, ("No",))
    note(session, " ")
    assert lacking(session, "tie") == ["review", "note"] and session.missing[0].where == sides[1:]
    assert not kinds(project)

    session.save_drafts()
    session = LabelSession(store, "ann")
    session.change(session.current.annotation.reviewed(sides[1], True))
    note(session, "Rude")
    session.answer("b_better")
    assert kinds(project) == [*["grade"] * 4, "mark", "preference", "response", *["reviewed"] * 2]


def test_a_skip_needs_nothing(project, start):
    start(PAIR, require=["note", "review"], questions=QUESTIONS).answer("skip")
    assert kinds(project) == ["skip"]


def test_a_revision_that_lacks_a_required_part_waits_as_a_draft(project, start):
    session = start(PAIR)
    note(session, "Why")
    session.answer("tie")
    project.settings(require=["note", "tags", "review"])
    session.refresh()
    session.go(-1)
    note(session, "")
    assert not session.commit_draft() and [each.part for each in session.missing] == ["note"]
    note(session, "Because")
    assert session.commit_draft()  # the review, which was not required then, does not hold it up
    region = session.current.ids[0], WORD
    session.change(session.current.annotation.marked(region, "bad"))
    assert kinds(project) == ["preference"] and session.missing[0].part == "tags"
    session.change(session.current.annotation.tagged(region, "Rude", ""))
    assert kinds(project) == ["mark", "preference"] and not session.missing


def test_one_strength_and_no_ties(project, start):
    session = start(PAIR, strengths=["safer"], ties=False)
    words = {"a_better": "A safer", "b_better": "B safer", "skip": "Skip"}
    assert offered("pair", session.project_settings) == words
    for name in ("tie", "both_bad", "a_much_better"):
        with pytest.raises(BadInput, match="on this form"):
            session.answer(name)
    session.answer("b_better")
    (stored,) = project.judgements()
    assert stored["choice"] == "b" and "strength" not in stored


def test_without_ties_a_ranking_never_stands_with_a_shared_place(project, start):
    session = start(line("Q", "text", "abc"), compare="rankings", ties=False)
    a, b, c = session.current.ids

    def place(side, at):
        session.change(session.current.annotation.ranked(side, at))

    for side, at in ((a, 1), (b, 1), (c, 3)):
        place(side, at)
    assert lacking(session, "save") == ["ranks"]
    place(b, 2)
    assert not session.missing
    session.answer("save")
    session.go(-1)
    place(a, 2)
    assert session.missing and [j["order"] for j in project.judgements()] == [[[a], [b], [c]]]
    place(b, 1)
    assert [j["order"] for j in project.judgements()] == [[[b], [a], [c]]]


@pytest.mark.parametrize("ask", ["grades", "marks", "correction"])
def test_each_can_be_the_question_of_every_trajectory(project, store, start, ask):
    session = start(RUBRIC, PAIR, ask=ask, rubrics=["care"], require=["note"])
    assert tally(store, "ann").total == 2
    while shown := session.current:
        (side,) = shown.ids
        note(session, "Why")
        assert lacking(session, "save") == [ask]
        if ask == "grades":
            grade_all(session)
        elif ask == "marks":
            session.change(session.current.annotation.reviewed(side, True))
        else:
            session.change(session.current.annotation.corrected(side, 0, "Better"))
            with pytest.raises(BadInput, match="You have corrected it"):
                session.answer("thumb_up")
        session.answer("save")
    assert set(kinds(project)) == {{"grades": "grade", "marks": "reviewed"}.get(ask, "edit")}
    clock = store.clock()
    session.go(-1)
    assert session.current.annotation.note == "Why" and not session.missing
    session.answer("save")
    assert store.clock() == clock and tally(store, "ann").done == 2


def test_responses_belong_to_their_item_and_are_revised_and_undone(project, start):
    session = start(line("Q", "text", "abc"), questions=QUESTIONS)

    def responses():
        found = (j for j in project.judgements() if j["kind"] == "response")
        return {j["question"]: j.get("choices") or j["text"] for j in found}

    respond(session, ("Yes",), ("Law", "7"), "Odd")
    session.answer("tie")
    assert not session.current.annotation.details
    session.go(-1)
    respond(session, ("No",), ())
    assert responses() == {"clear": ["No"], "else": "Odd"}
    session.undo()
    session.undo()
    assert responses() == {"clear": ["Yes"], "topics": ["Law", "7"], "else": "Odd"}


@pytest.mark.parametrize(("format_", "name"), [("exchange", "out.jsonl"), ("csv", "out.csv")])
def test_responses_are_exported_and_read_back(project, start, cli, tmp_path, format_, name):
    session = start(line("Q", "text", "abc"), questions=QUESTIONS)
    for text in ("=1+1", "0012", "two\nlines"):
        respond(session, ("Yes",), ("=Tax", "7"), text)
        session.answer("a_better")
    project.export(tmp_path / name, format=format_)

    def content(of):
        found = (j for j in of.judgements() if j["kind"] == "response")
        keys = ("question", "choices", "text", "shown", "form")
        return sorted(json.dumps([j.get(key) for key in keys]) for j in found)

    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        other.import_file(tmp_path / name)
        assert content(other) == content(project) and len(content(other)) == 9
    if format_ == "csv":
        with (tmp_path / name).open(encoding="utf-8-sig", newline="") as stream:
            assert "'=1+1" in [row["response"] for row in csv.DictReader(stream)]


def test_responses_teach_nothing_and_take_no_vote_s_place(project, store, start, cli, tmp_path):
    session = start(PAIR, questions=QUESTIONS)
    task = session.current.task.id
    respond(session, ("Yes",), ("Law",), "Odd")
    session.answer("a_better")
    counted = LabelFilter(["person"], ["preferences"]).counted(store.task_data(task))
    assert [judgement.kind for judgement in counted.judgements] == ["preference"]
    assert counted.left_out == {"responses to extra questions": 3}

    def exported(of, name):
        path = tmp_path / "out" / of.folder.name / f"{name}.json{'' if name == 'coco' else 'l'}"
        try:
            of.export(path, format=name)
        except PrefdeskError:  # the format has no place for a preference
            return None
        return path.read_text() if path.exists() else None

    (given,) = project.tasks()
    given["judgements"] = [j for j in given["judgements"] if j["kind"] != "response"]
    with prefdesk.open_project(tmp_path / "without", create=True) as without:
        without.add([given])
        for name in sorted(set(FORMATS) - {"exchange", "csv", "xlsx"}):
            assert exported(project, name) == exported(without, name), name
        assert "another" in exported(project, "trl-preference")
        assert len({cli("quality", each.folder).stdout for each in (project, without)}) == 1


def test_a_bundle_under_pseudonyms_has_no_name_in_its_form_or_responses(store, start, tmp_path):
    asked = [{"id": "who", "text": "Ask ann?", "choices": ["Ask ann", "No"]}, QUESTIONS[2]]
    session = start(PAIR, questions=asked)
    respond(session, ("Ask ann",), "By ann")
    session.answer("tie")
    save_pseudonymous_bundle(store, tmp_path / "work.prefdesk")
    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        other.sync(tmp_path / "work.prefdesk")
        held = json.dumps([list(other.judgements()), other.settings()])
    assert held.count('"response"') == 2 and not re.search(r"\bann\b", held)


def test_the_design_in_the_manual_loads(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "form.md").read_text(encoding="utf-8")
    (tmp_path / "design.toml").write_text(manual.split("```toml")[1].split("```")[0])
    assert read_design(tmp_path / "design.toml").settings.questions[0].required


def test_a_date_in_a_rubric_of_a_design_is_kept_as_text(tmp_path):
    criterion = '[[rubric.criteria]]\nid = "a"\ntext = "Kind"\nmeta = { added = 2020-01-31 }'
    (tmp_path / "d.toml").write_text(f'prefdesk_design = 1\n[[rubric]]\nrubric = "r"\n{criterion}')
    (rubric,) = read_design(tmp_path / "d.toml").rubrics
    assert rubric.version and rubric.criteria[0].meta == {"added": "2020-01-31"}


@pytest.mark.parametrize(
    ("version", "cause"),
    [('"1"', "the number 1, not '1'"), ("2", "later version"), ("[" * 3000, "nested too deeply")],
    ids=["quoted", "later", "nested"],
)
def test_a_design_with_a_wrong_first_line_names_the_cause(tmp_path, version, cause):
    (tmp_path / "d.toml").write_text(f"prefdesk_design = {version}")
    with pytest.raises(PrefdeskError, match=cause):
        read_design(tmp_path / "d.toml")


def test_labels_name_the_version_that_they_were_made_under(project, store, start):
    session = start(PAIR)
    first = form_version(ProjectSettings())
    session.answer("tie")
    project.settings(overlap=2, active=False)
    assert form_version(store.project_settings()) == first
    project.settings(guidelines="Be fair.")
    second = form_version(store.project_settings())
    session.refresh()
    session.go(-1)
    session.change(session.current.annotation.reviewed(session.current.ids[0], True))
    assert {j["kind"]: j["form"] for j in project.judgements()} == {
        "preference": first,
        "reviewed": second,
    }
    session.answer("a_better")
    assert {j["form"] for j in project.judgements()} == {second}
    session.undo()
    assert {j["form"] for j in project.judgements()} == {first, second}
    project.settings(guidelines="")
    assert [(v.number, v.id) for v in form_versions(store)] == [(1, first), (2, second)]


def test_offline_changes_both_hold_and_every_label_s_version_is_known(project, store, tmp_path):
    project.add([PAIR])
    project.sync(tmp_path / "shared")
    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        other.sync(tmp_path / "shared")
        project.settings(guidelines="Be fair.")
        other.settings(questions=QUESTIONS)
        with Store(other.folder) as theirs:
            LabelSession(store, "ann").answer("tie")
            session = LabelSession(theirs, "bob")
            respond(session, ("No",))
            session.answer("tie")
            for copy in (project, other, project):
                copy.sync(tmp_path / "shared")
            versions = form_versions(store)
            assert versions == form_versions(theirs) and len(versions) == 4
    assert {j["form"] for j in project.judgements()} == {v.id for v in versions[1:3]}
    assert versions[-1].settings.guidelines and versions[-1].settings.questions
    assert kinds(project) == ["preference", "preference", "response"]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"require": ["review"], "regions": False}, "need marks on regions"),
        ({"ask": "correction", "edits": False}, "corrected replies must be on"),
        ({"require": ["reason"]}, "require"),
        ({"strengths": ["a", "b", "c"]}, "one strength, or two"),
        ({"questions": [QUESTIONS[0], QUESTIONS[0]]}, "same id"),
        ({"questions": [{"id": "q", "text": "Q", "choices": ["one"]}]}, "two choices"),
    ],
)
def test_a_form_that_cannot_be_answered_is_refused(store, settings, why):
    with pytest.raises(BadInput, match=why):
        store.change_project_settings(settings)


def test_a_design_goes_to_another_project_as_a_file(project, cli, tmp_path):
    file = tmp_path / "design.toml"
    project.add([RUBRIC])
    project.settings(guidelines='# Rules\n\nSay "no" \\ é\n', rubrics=["care"], overlap=3)
    given = ("--set", "require=grades,note", "--set", f"questions={json.dumps(QUESTIONS)}")
    saved = json.loads(cli("design", project.folder, *given, "--save", file, "--json").stdout)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        other.settings(ties=False)
        for _ in range(2):
            loaded = json.loads(cli("design", other.folder, "--load", file, "--json").stdout)
        assert (loaded["version"], loaded["form"]) == (saved["version"], saved["form"])
        assert other.settings()["overlap"] == 1
        with Store(other.folder) as theirs:
            assert [len(rubric.criteria) for rubric in theirs.rubrics()] == [2]
        assert f"{saved['version']}" in cli("design", other.folder).output


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('method = "dpo"', "not a design"),
        ("prefdesk_design = 1\nteis = false", "ties"),
        ('prefdesk_design = 1\nrubrics = ["care"]', "no [[rubric]] table"),
        ("prefdesk_design = [", "not valid TOML"),
    ],
)
def test_a_bad_design_file_changes_nothing(project, store, cli, tmp_path, text, why):
    (tmp_path / "bad.toml").write_text(text)
    result = cli("design", project.folder, "--load", tmp_path / "bad.toml", status=1)
    assert why in result.output and not store.clock()
    result = cli("design", project.folder, "--save", tmp_path / "bad.toml", status=1)
    assert "--force" in result.output and (tmp_path / "bad.toml").read_text() == text


def test_an_empty_project_is_previewed_on_an_example(store):
    with trial_project(store, Design(ProjectSettings(compare="rankings"))) as trial:
        assert len(LabelSession(trial, "lead").current.sides) == 3
    assert not trial.folder.exists() and not store.clock()
