"""Erasing within one project: what is chosen, and that no file keeps a trace of it."""

import json
import os

import pytest

from prefdesk import PrefdeskError, open_project
from prefdesk.cli import erasing as command
from prefdesk.domain.judgement import Mark, Retract
from prefdesk.formats.read.importing import import_file
from prefdesk.labeling.session import LabelSession
from prefdesk.store.backup.making import back_up_now
from prefdesk.store.sqlite.cache import Cache
from prefdesk.store.store import Store
from support.data import pair, write_lines
from support.erased_projects import LEAK, PLAIN, a_run, prompts, secret_task
from support.erasing import SECRET, TRACE, erase, scan, secret_lines
from support.traces import traces_apart


def test_no_file_keeps_a_trace_even_while_the_project_is_open(folder, tmp_path, cli):
    with Store(folder) as store:
        task = secret_task(store).task
        session = LabelSession(store, "cy")
        store.set_local("drafts cy", [{"task": task.id, "sheet": {"note": SECRET}}])
        Cache(folder, "judges").put({"key": f"It has {SECRET}".encode()})
        (folder / "cache" / "helper.log").write_text(f"fine\nValueError: '{task.prompt}'\n")
        bad = [{"prompt": task.prompt, "trajectories": 3}, {"prompt": "Bad", "trajectories": 3}]
        write_lines(tmp_path / "bad.jsonl", [*bad, pair("Plain 0")])
        cli("import", folder, tmp_path / "bad.jsonl", "--skip-bad")
        back_up_now(folder)
        holders = {name.split("/")[0] for name in traces_apart(folder, TRACE)}
        assert holders >= {"project.db", "backups", "cache", "media", "rejected"}

        report = cli("erase", folder, "--filter", "source=leak", "--yes", "--json").json

        assert traces_apart(folder, TRACE) == []
        assert session.refresh() and session.current
    counts = [report[key] for key in ("tasks", "trajectories", "judgements", "media")]
    assert counts == [1, 3, 2, 1] and not report["problems"]
    assert any("Exports" in place for place in report["out_of_reach"])
    assert prompts(folder) == PLAIN
    assert "Bad" in next((folder / "rejected").iterdir()).read_text()
    assert (folder / "cache" / "helper.log").read_text().startswith("fine\n[erased]")
    assert len(cli("export", folder, "--filter", "query=plain").stdout.splitlines()) == 3
    cli("check", folder)


def test_a_code_or_a_source_of_its_own_is_found_out_of_its_context(project):
    project.add(
        [
            pair("Call 555-123-456 or jo@ex.org") | {"source": "Jo Bloggs"},
            pair("Call nobody") | {"source": "Support desk"},
            pair("Stays") | {"source": "Support desk"},
        ]
    )
    log = project.folder / "runs" / ".worker.log"
    log.parent.mkdir()
    log.write_text("tel. 555-123-456\nto jo@ex.org\nby Jo Bloggs\nCall 555\nSupport desk\n")
    project.erase({"query": "call"})
    assert list(map(str.strip, log.read_text().splitlines())) == [
        *["[erased]"] * 3,
        "Call 555",
        "Support desk",
    ]


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege there")
def test_a_link_does_not_lead_it_to_a_file_outside(folder, tmp_path, cli):
    (tmp_path / "mine.txt").write_text(SECRET)
    for name in ("cache/helper.log", "cache/judges.db", "rejected/1-1-1.jsonl"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(tmp_path / "mine.txt")
    assert "did you mean 'leak'" in cli("erase", folder, "--filter", "source=leek", status=1).stderr
    cli("erase", folder, "--filter", "source=leak", "--yes")
    assert (tmp_path / "mine.txt").read_text() == SECRET


def test_an_import_that_is_erased_whole_loses_its_rejected_rows(project, tmp_path):
    for name in ("first", "second"):
        lines = [pair(name), {"prompt": f"Only rejected from {name}", "trajectories": 3}]
        project.import_file(write_lines(tmp_path / f"{name}.jsonl", lines), skip_bad=True)
    project.erase({"import": "first.jsonl"})
    (kept,) = (project.folder / "rejected").iterdir()
    assert "from second" in kept.read_text()


def test_a_task_whose_rubric_grades_another_is_erased_only_with_it(project, tmp_path):
    rubric, line = secret_lines(tmp_path)
    project.add([rubric, line, pair("Borrower") | {"judgements": line["judgements"][1:]}])
    with pytest.raises(PrefdeskError, match="also grades 1 other task") as refusal:
        project.erase(LEAK)
    assert project.erase({"task": str(refusal.value).rpartition("=")[2]})["tasks"] == 2


def test_history_stays_protected_afterwards(folder):
    with Store(folder) as store:
        erase(store, **LEAK)
        with pytest.raises(PrefdeskError, match="history is never rewritten"):
            store.db.execute("DELETE FROM judgements")


@pytest.mark.parametrize("words", [["erase", "--yes"], ["withdraw"]], ids=["erase", "withdraw"])
def test_a_missing_or_mistyped_filter_changes_nothing(folder, cli, words):
    cli(*words, folder, status=2)
    cli(*words, folder, "--filter", "leak", status=2)
    empty = ["query=", "query=***", 'query=""', "source= ", "task=,"]
    unknown = ["sorce=leak", "source=leek", "judge=nobody", "state=al", "import=x", "task=abc"]
    for text in empty + unknown:
        cli(*words, folder, "--filter", text, status=1)
    assert len(prompts(folder)) == 4


def test_python_refuses_no_filter_too(project):
    project.add(pair())
    for filters in ({}, {"query": ""}, {"judge": None}):
        for method in (project.erase, project.withdraw):
            with pytest.raises(PrefdeskError):
                method(filters)
    assert project.stats()["tasks"] == 1


def test_it_asks_first_and_refuses_with_no_terminal(folder, cli, monkeypatch):
    stderr = cli("erase", folder, "--filter", "source=leak", status=1).stderr
    assert "1 task, 3 trajectories" in stderr and "--yes" in stderr and SECRET not in stderr
    monkeypatch.setattr(command, "_can_ask", lambda: True)
    for answer, status, left in ((False, 1, 4), (True, 0, 3)):
        monkeypatch.setattr(command.click, "confirm", lambda *_, answer=answer, **__: answer)
        assert "My card is" in cli("erase", folder, "--filter", "source=leak", status=status).stderr
        assert len(prompts(folder)) == left


def test_withdrawing_by_command_can_be_undone(folder, cli):
    for text, tasks, imports in (
        ("query=saved", 1, 0),
        ("judge=bo", 3, 0),
        ("import=leak.jsonl", 1, 1),
    ):
        report = cli("withdraw", folder, "--filter", text, "--json").json
        assert report == {"tasks": tasks, "imports": imports}
        assert len(prompts(folder)) == 4 - tasks
        assert cli("withdraw", folder, "--filter", text, "--undo", "--json").json == report
        assert len(prompts(folder)) == 4


@pytest.mark.parametrize("hidden_by", [LEAK, {"import": "leak.jsonl"}])
@pytest.mark.parametrize(
    "found_by",
    [LEAK, {"query": "saved"}, {"judge": "ANN"}, {"state": "withdrawn"}, {"import": "leak.jsonl"}],
)
def test_what_is_withdrawn_is_found(folder, hidden_by, found_by):
    with open_project(folder) as project:
        project.withdraw(hidden_by)
        assert project.erase(found_by)["tasks"] == 1
    assert traces_apart(folder, TRACE) == [] and prompts(folder) == PLAIN


def test_a_secret_in_a_retracted_note_is_found(project, store):
    project.add([pair("One"), pair("Two")])
    task_data = next(store.all_task_data())
    mark = Mark(id="m", on=task_data.trajectories[0].id, verdict="bad", note=SECRET)
    store.add_label(task_data.task.id, mark)
    store.add_label(task_data.task.id, Retract(id="r", replaces="m"))
    assert project.erase({"query": SECRET})["tasks"] == 1
    assert traces_apart(project.folder, TRACE) == [] and prompts(project.folder) == ["Two"]


def test_a_picture_stays_while_another_task_uses_it(project, tmp_path):
    picture = [{"image": scan(tmp_path / "scan.png")}]
    project.add([{"prompt": name, "source": name, "trajectories": picture} for name in "ab"])
    project.withdraw({"source": "b"})
    assert project.erase({"source": "a"})["media"] == 0
    assert project.erase({"source": "b"})["media"] == 1


def test_importing_again_leaves_it_out_until_told_that_it_is_cleaned(folder, tmp_path, cli):
    cli("erase", folder, "--filter", "source=leak", "--yes")
    output = cli("import", folder, tmp_path / "leak.jsonl").output
    assert "left out 1 erased task" in output and "--include-erased" in output
    assert traces_apart(folder, TRACE) == []
    with open_project(folder) as project:
        project.add(pair("Same prompt", SECRET))
        project.erase({"query": SECRET})
        assert project.add(pair("Same prompt", "clean"))["erased"] == 1
        assert project.add(pair("Same prompt", "clean"), include_erased=True)["added"]["tasks"] == 1
        assert project.add(pair("Same prompt", SECRET))["erased"] == 1
    assert traces_apart(folder, TRACE) == [] and prompts(folder) == [*PLAIN, "Same prompt"]


def test_a_run_may_answer_a_task_that_was_imported_again(project, store):
    project.add([pair("Back"), pair("Gone")])
    project.erase({"state": "unlabelled"})
    project.add(pair("Back"), include_erased=True)
    outbox = project.folder / "runs" / "r" / "outbox"
    outbox.mkdir(parents=True)
    lines = [pair(prompt, "new") for prompt in ("Back", "Gone")]
    report = import_file(store, write_lines(outbox / "1.jsonl", lines))
    assert (report.added["trajectories"], report.erased) == (1, 1)


CALL = {"type": "function", "function": {"name": "sh", "arguments": json.dumps([f"é\n{SECRET}"])}}


@pytest.mark.parametrize(
    "fields",
    [
        {"reference": SECRET},
        {"group": SECRET},
        {"meta": {"participant": [{"card": SECRET}]}},
        {"tools": [{"type": "function", "function": {"name": "pay", "description": SECRET}}]},
        {"trajectories": [{"text": "one", "meta": {"key": SECRET}}]},
        {"trajectories": [{"messages": [{"role": "assistant", "tool_calls": [CALL]}]}]},
        pair("Other", choice="a", meta={"pasted": SECRET}),
        {"requests": [{"trajectories": ["x", "y"], "meta": {"why": SECRET}}]},
    ],
)
def test_a_query_finds_a_secret_in_text_that_is_not_indexed(project, cli, fields):
    project.add([pair("Plain"), pair(SECRET), pair("Other") | fields])
    asked = cli("erase", project.folder, "--filter", f"query={SECRET}", status=1).output
    assert "destroys 2 tasks" in asked and "In 1 task, the words are only" in asked
    assert project.erase({"query": SECRET})["tasks"] == 2
    assert traces_apart(project.folder, TRACE) == []
    assert [line["prompt"] for line in project.tasks()] == ["Plain"]


def test_a_query_matches_no_column_name_judge_or_source(project):
    line = pair(choice="a", by="ann", origin="person") | {"source": "pilot", "meta": {"card": 4111}}
    project.add(line)
    for word in ("ann", "person", "pilot", "card"):
        with pytest.raises(PrefdeskError, match="No task matches"):
            project.erase({"query": word})
    assert project.erase({"query": "4111"})["tasks"] == 1


def test_it_names_the_runs_that_asked_a_server(folder):
    with Store(folder) as store:
        for name, server in (("remote", "http://127.0.0.1:9/v1"), ("local", "")):
            a_run(folder / "runs" / name, secret_task(store).task.id)
            (folder / "runs" / name / "recipe.toml").write_text(f'server = "{server}"\n')
        report = erase(store, **LEAK)
    assert "What these runs may have sent to a server: remote" in report.out_of_reach
