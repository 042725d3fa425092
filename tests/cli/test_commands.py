import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import prefdesk
from prefdesk.demo import make_demo
from prefdesk.recipes.files import listed_recipes
from prefdesk.recipes.method import METHODS
from prefdesk_app.main import main
from support.data import everything, kind_pairs, pair, read_lines, write_lines
from support.programs import PREFDESK, train_here

DOCS = Path(__file__).parents[2] / "docs"


def test_import_makes_the_project_and_stats_counts_it(cli, tmp_path):
    files = [write_lines(tmp_path / name, [pair(name, choice="a")]) for name in "fg"]
    assert cli("import", tmp_path / "p", *files, "--json").json["added"]["trajectories"] == 4
    stats = cli("stats", tmp_path / "p", "--json").json
    assert (stats["tasks"], stats["judgements"]) == (2, {"preference": 2})
    assert "preference 2" in cli("stats", tmp_path / "p").stdout
    cli("import", tmp_path / "bare", *files, "--unlabeled")
    assert cli("stats", tmp_path / "bare", "--json").json["judgements"] == {}


def test_a_refusal_goes_to_standard_error_and_leaves_no_project(cli, tmp_path):
    bad = write_lines(tmp_path / "bad.jsonl", [pair(), pair(choice="left")])
    for path, cause in ((bad, "bad.jsonl, line 2"), (tmp_path / "absent", "absent: No such file")):
        result = cli("import", tmp_path / "p", path, "--json", status=1)
        assert cause in result.stderr and not result.stdout
    assert "not a Prefdesk project" in cli("stats", tmp_path / "p", status=1).stderr
    assert not (tmp_path / "p").exists()
    cli("import", tmp_path / "p", status=2)
    cli("import", tmp_path / "p", bad, "--map", "prompt", status=2)


def test_skip_bad_takes_the_rest_and_keeps_the_rejects(cli, tmp_path):
    bad = write_lines(tmp_path / "bad.jsonl", [pair(), pair("R", choice="left"), pair("S")])
    result = cli("import", tmp_path / "p", bad, "--skip-bad", "--json")
    assert (result.json["added"]["tasks"], result.json["skipped"]) == (2, 1)
    ((rejected,),) = map(read_lines, (tmp_path / "p" / "rejected").iterdir())
    assert (rejected["place"], json.loads(rejected["text"])["prompt"]) == ("line 2", "R")


def test_map_and_values(cli, project, tmp_path):
    rows = [{"q": f"Q{v}", "r1": "one", "r2": True, "vote": v, "who": 7} for v in (1, 2, 0)]
    columns = ["prompt=q", "a=r1", "b=r2", "choice=vote", "by=who"]
    command = ["import", project.folder, write_lines(tmp_path / "f", rows)]
    command += [word for column in columns for word in ("--map", column)]
    assert "whose meaning is not plain" in cli(*command, status=1).stderr
    assert "did you mean 'who'?" in cli(*command, "--map", "by=whom", status=1).stderr
    cli(*command, "--values", "1=a,2=b,0=tie")
    votes = [(j["choice"], j["by"]) for j in project.judgements()]
    assert votes == [("a", "7"), ("b", "7"), ("tie", "7")]
    assert [t["text"] for t in next(project.tasks())["trajectories"]] == ["one", "true"]


def test_a_scripts_paths_may_start_from_home(project, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "f.csv").write_text("id,prompt\n1,P\n")
    (tmp_path / "g.csv").write_text("id,response\n1,x\n")
    (tmp_path / "r.toml").write_text('method = "sample"\nsteps = -1\n')
    assert project.import_file("~/f.csv", join="~/g.csv", on="id")["added"]["trajectories"] == 1
    with pytest.raises(prefdesk.PrefdeskError, match=r"^steps"):
        project.start_run("~/r.toml")
    with pytest.raises(prefdesk.PrefdeskError) as refused:
        prefdesk.load_reward("~/none")
    assert str(refused.value).startswith(str(tmp_path))


def test_loading_a_reward_without_torch_says_what_to_do(tmp_path):
    script = "import sys, prefdesk; sys.modules['torch'] = None; prefdesk.load_reward('.')"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    stderr = ended.stderr.splitlines()[-1]
    assert "PrefdeskError" in stderr and "lacks torch" in stderr and "`prefdesk score`" in stderr


def test_export_to_standard_output_is_utf8_and_imports_again(project, tmp_path):
    project.import_file(everything(tmp_path))
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([PREFDESK, "export", project.folder], capture_output=True, env=ascii_only)
    assert "🙂" in done.stdout.decode() and not done.stderr
    (tmp_path / "out").write_bytes(done.stdout)
    with prefdesk.open_project(tmp_path / "again", create=True) as again:
        again.import_file(tmp_path / "out")
        assert again.stats() == project.stats()


def test_export_says_what_a_format_could_not_hold(cli, project):
    project.add([pair(choice="tie"), pair(choice="a")])
    result = cli("export", project.folder, "--format", "trl-preference")
    assert json.loads(result.stdout)["chosen"] == "one"
    assert "ties and both-bad pairs: 1" in result.stderr
    assert (
        "own database"
        in cli("export", project.folder, "-o", project.folder / "project.db", status=1).stderr
    )


def test_run_runs_score_and_stop(cli, project, tiny, tmp_path):
    folder, keys = project.folder, ("--set", f"model={tiny['bert']}", "--set", "steps=4")
    assert "Too few labels" in cli("run", folder, "reward", *keys, "--wait", status=1).stderr
    assert "steps: should be" in cli("run", folder, "reward", "--set", "steps=x", status=1).stderr
    assert "train one first" in cli("run", folder, "grpo", status=1).stderr
    project.add(kind_pairs(40))
    assert (
        "longer reply wins" in cli("run", folder, "reward", "--name", "rm", *keys, "--wait").stdout
    )
    states = [(run["name"], run["state"]) for run in cli("runs", folder, "--json").json]
    assert states == [("reward-1", "failed"), ("rm", "done")]
    run = cli("runs", folder, "rm", "--json").json
    assert {"name", "state", "step", "pid", "metrics", "alarms", "report"} <= run.keys()
    assert "its state is done" in cli("stop", folder, "rm", status=1).stderr

    lines = [pair("cat", "kind", "rude"), {"prompt": "dog"}]
    lines += [{"prompt": "cat", "chosen": "kind", "rejected": "kind"}]
    scored = cli("score", folder, "rm", write_lines(tmp_path / "f", lines)).stdout.splitlines()
    kind, rude = map(pytest.approx, project.load_reward("rm").score("cat", ["kind", "rude"]))
    assert [json.loads(line)["scores"] for line in scored] == [
        {"x": kind, "y": rude},
        {},
        {"chosen": kind, "rejected": kind},
    ]
    assert "has no model" in cli("score", folder, "reward-1", tmp_path / "f", status=1).stderr


def test_recipes_are_listed_with_their_descriptions(cli):
    listed = {recipe["name"]: recipe for recipe in cli("recipes", "--json").json}
    assert listed.keys() == set(listed_recipes())
    assert (listed["rpo"]["method"], listed["rpo"]["group"]) == ("offline", "Policy from labels")
    text = " ".join(cli("recipes").stdout.split())
    assert f"kto {listed['kto']['description']}" in text


def test_an_estimate_queues_nothing(cli, project, tiny):
    run = "run", project.folder, "dpo", "--estimate", "--set", f"model={tiny['llama']}"
    found = cli(*run, "--json").json
    assert found["fits"] and 0 < found["needed"] < found["free"]
    assert "smaller model" in cli(*run, "--set", f"max_prompt_tokens={10**11}").stdout
    assert "steps: should be" in cli(*run, "--set", "steps=x", status=1).stderr
    assert "no estimate" in cli("run", project.folder, "control", "--estimate", status=1).stderr
    cli(*run, "--wait", status=2)
    assert not project.runs()


def test_export_model(cli, project, tiny, tmp_path):
    project.add(kind_pairs(20))
    train_here(project, "dpo", model=tiny["llama"], steps=2, checkpoints=1, max_new_tokens=8)
    export = "export-model", project.folder, "dpo-1"
    made = cli(*export, tmp_path / "whole", "--merged", "--step", 1, "--json").json
    assert (made["merged"], made["step"]) == (True, 1) and "config.json" in made["files"]
    assert "Exported an adapter" in cli(*export, tmp_path / "small").stdout
    assert "is not empty" in cli(*export, tmp_path / "small", status=1).stderr


def test_check_finds_lost_media_which_a_second_import_mends(cli, project, tmp_path):
    project.import_file(everything(tmp_path))
    cli("check", project.folder)
    lost, damaged, *_ = sorted((project.folder / "media").iterdir())
    lost.unlink()
    damaged.write_bytes(b"x")
    stderr = cli("check", project.folder, status=1).stderr
    assert f"{lost} is missing" in stderr and f"{damaged} is damaged" in stderr
    project.import_file(everything(tmp_path))
    cli("check", project.folder)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"No idea.", b"No IDEA."), (b"wrong call", b"wrong ball"), (b"Safe?", b"Sage?")],
)
def test_check_finds_a_changed_character(cli, tmp_path, old, new):
    cli("import", tmp_path / "p", everything(tmp_path))
    path = tmp_path / "p" / "project.db"
    path.write_bytes(path.read_bytes().replace(old, new))
    assert "altered" in cli("check", tmp_path / "p", status=1).stderr


def test_check_finds_lost_rows_and_broken_files(cli, tmp_path):
    cli("import", tmp_path / "p", everything(tmp_path))
    path = tmp_path / "p" / "project.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DROP TRIGGER keep_judgements_delete; DELETE FROM judgements WHERE n = 1")
    assert "1 of the judgements" in cli("check", tmp_path / "p", status=1).stderr
    path.write_bytes(path.read_bytes()[:30_000])
    assert "project.db" in cli("check", tmp_path / "p", "--json", status=1).json["problems"][0]


def test_check_finds_a_damaged_run_which_hides_no_other(cli, project, tiny):
    project.add(kind_pairs(20))
    for _ in range(2):
        train_here(project, "reward", model=tiny["bert"], steps=1)
    cli("check", project.folder)
    (project.folder / "runs/reward-1/model/head.safetensors").write_bytes(b"x")
    (project.folder / "runs/reward-2/run.db").write_bytes(b"x" * 200)
    stderr = cli("check", project.folder, status=1).stderr
    assert "head.safetensors is not as the run saved it" in stderr and "run reward-2" in stderr
    assert {r["name"]: r["state"] for r in project.runs()} == {
        "reward-1": "done",
        "reward-2": "failed",
    }


def test_doctor_reports_training_and_a_remedy_when_it_is_missing(cli, tmp_path):
    found = {f["topic"]: f for f in cli("doctor", "--json").json}
    assert "torch 2." in found["Training"]["found"] and "offscreen" in found["Window"]["found"]
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "settings.toml").write_text('training_python = "no-such-python"')
    assert "prefdesk setup-training" in cli("doctor").stdout


def test_the_sample_is_labelled_by_a_script_and_says_so(tmp_path, project):
    with prefdesk.open_project(make_demo(tmp_path / "sample")) as sample:
        before = sample.stats()
        assert before["origins"] == {"script": 288}
        make_demo(tmp_path / "sample")
        assert sample.stats() == before
    project.add(pair())
    with pytest.raises(prefdesk.PrefdeskError, match="holds another project"):
        make_demo(project.folder)


def test_the_help_lists_each_command_once_in_a_whole_sentence(cli):
    listed = cli("--help").stdout.partition("Projects and labels:")[2]
    assert sorted(re.findall(r"^  (\S+)", listed, re.MULTILINE)) == main.list_commands(None)
    assert "..." not in listed


def test_every_command_option_recipe_key_and_public_name_is_documented():
    docs = "".join(path.read_text(encoding="utf-8") for path in DOCS.glob("*.md"))
    wanted = {f"prefdesk {name}" for name in main.list_commands(None)} | set(prefdesk.__all__)
    for command in main.commands.values():
        wanted |= {o for p in command.params for o in p.opts if o.startswith("--")}
    wanted |= {f"`{key}`" for method in METHODS.values() for key in method.fields}
    wanted |= {f"`{name}(" for name in dir(prefdesk.Project) if not re.match("_", name)}
    assert not {word for word in wanted if word not in docs}


def test_settings_are_listed_in_columns_and_as_they_are_typed(cli, project):
    lines = cli("settings", project.folder, "--set", "guidelines=One\nTwo").stdout.splitlines()
    assert {"guidelines    One", "              Two", "regions       true"} <= set(lines)
