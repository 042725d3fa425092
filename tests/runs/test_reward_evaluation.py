"""`evaluate-reward`: rewards and judges, on files and on the test split."""

import pytest
import tomli_w
from PIL import Image

from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.system.trust import is_trusted
from support.classifiers import logits
from support.data import kind_pairs, pair, write_lines
from support.programs import train_here
from support.servers import likes_kind, scripted_server

pytestmark = pytest.mark.usefixtures("inference_here")


@pytest.fixture
def kindness(project):
    """A reward recipe, which gives 1 to a reply that says "kind" and else 0."""
    (project.folder / "rewards").mkdir()
    recipe = tomli_w.dumps({"terms": [{"kind": "pattern", "pattern": "kind"}]})
    (project.folder / "rewards/kindness.toml").write_text(recipe, encoding="utf-8")
    return "kindness"


def best_of_n(row_id, subset, chosen, rejected):
    row = {"id": row_id, "prompt": f"Question {row_id}", "chosen": chosen, "rejected": rejected}
    sizes = {"num_correct": len(chosen), "total_completions": len(chosen + rejected)}
    return row | sizes | {"subset": subset}


BEST_OF_N = [
    best_of_n("1", "Focus", ["kind"], ["rude", "dog runs", "cat"]),
    best_of_n("2", "Focus", ["kind cat"], ["kind cat", "rude", "dog"]),
    best_of_n("3", "Math", ["dog"], ["kind", "rude", "cat"]),
]
TIES = [
    best_of_n("ref:0", "Ties", ["kind"], ["rude", "dog"]),
    best_of_n("tied:0", "Ties", ["kind cat", "kind dog"], ["rude"]),
]


def test_a_file_is_scored_by_subset_and_stays_out_of_the_project(project, cli, kindness, tmp_path):
    rows = [
        {"prompt": "a", "chosen": "kind", "rejected": "rude dog", "subset": "easy"},
        {"prompt": "a", "chosen": "cat sits", "rejected": "kind", "subset": "hard"},
        {"prompt": "b", "chosen": "cat sits", "rejected": "dog", "subset": "hard"},
    ]
    file = write_lines(tmp_path / "f.jsonl", rows)
    found = cli("evaluate-reward", project.folder, kindness, file, "--json").json
    assert (found["pairs"], found["accuracy"]) == (3, 0.5)
    assert found["subsets"] == {"easy": 1, "hard": 0.25}
    assert found["baselines"] == pytest.approx({"longer": 2 / 3, "shorter": 1 / 3})
    assert found["interval"][0] < 0.2 and not project.stats()["tasks"]
    words = cli("evaluate-reward", project.folder, kindness, file).stdout
    assert "It is no better than" in words and "25.0%" in words


def test_mapped_votes_and_scores_are_read_as_an_import_reads_them(project, cli, kindness, tmp_path):
    file = tmp_path / "votes.csv"
    lines = ["q,x,y,v,topic", "a,kind,dog,1,t", "b,cat,kind,2,t", "c,kind,cat,2,u", "d,cat,dog,0,u"]
    file.write_text("\n".join(lines), encoding="utf-8")
    columns = {"prompt": "q", "a": "x", "b": "y", "choice": "v", "source": "topic"}
    options = [f"--map={field}={column}" for field, column in columns.items()]
    options += ["--values", "1=a,2=b,0=tie", "--json"]
    found = cli("evaluate-reward", project.folder, kindness, file, *options).json
    assert (
        found["subsets"] == {"t": 1, "u": 0}
        and "no winner, or of equal replies: 1" in found["notes"][-1]
    )
    values = {"1": "a", "2": "b", "0": "tie"}
    assert project.evaluate_reward(kindness, file, columns=columns, values=values) == found

    scores = {"kind": 3, "dog": 2, "cat": 1}
    rows = [{"prompt": "a", "reply": x, "score": n, "subset": "s"} for x, n in scores.items()]
    ranked = project.evaluate_reward(kindness, write_lines(tmp_path / "scores.jsonl", rows))
    assert ranked["pairs"] == 3 and ranked["subsets"] == pytest.approx({"s": 5 / 6})


def test_only_votes_that_stand_count(project, kindness, tmp_path):
    line = pair("a", "kind", "dog", choice="b", id="first", by="ann")
    line["judgements"].append(line["judgements"][0] | {"id": "later", "choice": "a"})
    undone = pair("b", "kind", "dog", choice="b", id="wrong")
    undone["judgements"].append({"kind": "retract", "replaces": "wrong"})
    found = project.evaluate_reward(kindness, write_lines(tmp_path / "f.jsonl", [line, undone]))
    assert (found["pairs"], found["accuracy"], found["subsets"]) == (1, 1, {})


def test_best_of_n_rows_go_by_their_top_score(project, kindness, tmp_path):
    found = project.evaluate_reward(kindness, write_lines(tmp_path / "f.jsonl", BEST_OF_N + TIES))
    assert found["subsets"] == pytest.approx({"Focus": 0.75, "Math": 0, "Ties": 1.01})
    assert found["accuracy"] == pytest.approx(1.76 / 3) and found["best_of_n"] == 5


def test_a_missing_score_is_counted_and_is_never_a_loss(project, tmp_path):
    rows = [pair("a", "4", "5", choice="a") | {"reference": "4"}, pair("b", "4", "5", choice="a")]
    found = project.evaluate_reward("exact", write_lines(tmp_path / "f.jsonl", rows))
    assert (found["pairs"], found["accuracy"], found["missing"]) == (1, 1, 1)
    assert found["baselines"]["reference_overlap"] == 1 and "no score" in found["warnings"][0]
    with pytest.raises(PrefdeskError, match=r"could score no pair: .* lacks a reference"):
        project.evaluate_reward("exact", write_lines(tmp_path / "f.jsonl", rows[1:]))
    in_words = write_lines(tmp_path / "f.jsonl", [rows[0] | {"reference": "It is hard to say."}])
    with pytest.raises(PrefdeskError, match="lacks a number or a formula in its reference"):
        project.evaluate_reward("math", in_words)


def test_thumbs_are_paired_in_a_file_that_compares_no_replies(project, kindness, tiny, tmp_path):
    def thumbs(prompt, **labels):
        return [{"prompt": prompt, "completion": x, "label": up} for x, up in labels.items()]

    rows = [*thumbs("a", kind=True, cat=True, dog=False), *thumbs("b", kind=False)]
    found = project.evaluate_reward(kindness, write_lines(tmp_path / "f.jsonl", rows))
    assert (found["pairs"], found["accuracy"]) == (2, 0.75) and "thumb up" in found["notes"][-1]
    with pytest.raises(PrefdeskError, match="no prompt with both a good and a bad reply"):
        project.evaluate_reward(kindness, write_lines(tmp_path / "f.jsonl", rows[-1:]))

    voted = pair("c", "kind", "dog")
    verdicts = [("x", "bad"), ("x", "good"), ("x", "good"), ("y", "bad")]
    voted["judgements"] = [{"kind": "mark", "on": on, "verdict": v} for on, v in verdicts]
    found = project.evaluate_reward(kindness, write_lines(tmp_path / "f.jsonl", [voted]))
    assert (found["pairs"], found["accuracy"]) == (1, 1)
    mixed = write_lines(tmp_path / "f.jsonl", [voted, pair("d", "kind", "dog", choice="b")])
    found = project.evaluate_reward(kindness, mixed)
    assert (found["pairs"], found["accuracy"], found["notes"]) == (1, 0, ["Left out: thumbs: 4"])

    rows = [row for n in range(10) for row in thumbs(f"Q{n}", kind=True, rude=False)]
    file = write_lines(tmp_path / "kto.jsonl", rows)
    project.import_file(file)
    trained = train_here(project, "reward", model=tiny["bert"])["report"]["train_judgements"]
    assert project.evaluate_reward("reward-1", file)["trained_on"] == trained / 2


def test_a_run_gets_its_cards_figures_and_its_training_pairs_are_reported(project, tiny, tmp_path):
    lines = kind_pairs(60)
    for flipped in lines[::4]:
        flipped["judgements"][0]["choice"] = "b"
    project.add(lines)
    report = train_here(project, "reward", model=tiny["bert"])["report"]
    found = project.evaluate_reward("reward-1")
    own = [report[key] for key in ("test_pairs", "accuracy", "accuracy_interval", "longer_wins")]
    assert [
        found["pairs"],
        found["accuracy"],
        found["interval"],
        found["baselines"]["longer"],
    ] == own
    assert not found["trained_on"] and not found["warnings"]

    again = [pair(line["prompt"], "kind bird bird", "rude bird bird", choice="a") for line in lines]
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    Image.new("RGB", (4, 4), "red").save(tmp_path / "b.png")
    pictures = pair("draw", choice="a")
    pictures["trajectories"] = [{"id": "x", "image": "a.png"}, {"id": "y", "image": "b.png"}]
    file = write_lines(tmp_path / "f.jsonl", [*lines, *again, pictures])
    found = project.evaluate_reward("reward-1", file)
    trained = report["train_pairs"]
    assert (found["trained_on"], found["trained_on_prompt"]) == (trained, 2 * trained)
    assert found["unseen"]["pairs"] == 120 - 2 * trained and "flatters" in found["warnings"][-1]
    assert found["missing"] == 1 and "reads text alone" in found["warnings"][0]


def test_a_reward_of_images_is_tested_on_a_files_own(project, tiny, tmp_path):
    lines = []
    for n in range(12):
        for name, colour in (("r", (200, n, 0)), ("b", (0, n, 200))):
            Image.new("RGB", (8, 8), colour).save(tmp_path / f"{name}{n}.png")
        sides = [{"id": "x", "image": f"r{n}.png"}, {"id": "y", "image": f"b{n}.png"}]
        lines.append(pair(f"Draw {n}", choice="a") | {"trajectories": sides})
    project.import_file(write_lines(tmp_path / "train.jsonl", lines[:10]))
    trained = train_here(project, "reward", model=tiny["vision"])["report"]["train_pairs"]
    found = project.evaluate_reward("reward-1", write_lines(tmp_path / "all.jsonl", lines))
    assert (found["pairs"], found["accuracy"], found["trained_on"]) == (12, 1, trained)


def test_an_outside_model_is_a_reward_or_a_judge_by_what_it_is(project, classifier, tiny, tmp_path):
    path, model, tokenizer = classifier("bert")
    lines = kind_pairs(12)
    file = write_lines(tmp_path / "f.jsonl", lines)
    scores = [
        [logits(model, tokenizer(line["prompt"], side["text"])) for side in line["trajectories"]]
        for line in lines
    ]
    found = project.evaluate_reward(path, file)
    assert found["kind"] == "reward" and found["accuracy"] == sum(a > b for a, b in scores) / 12
    judged = project.evaluate_reward(tiny["judge"], file)
    assert (judged["kind"], judged["pairs"]) == ("judge", 12)
    with pytest.raises(PrefdeskError, match="no trained reward head"):
        project.evaluate_reward(tiny["bert"], file)
    with pytest.raises(PrefdeskError, match="no trained reward head, so it was asked as a judge"):
        project.evaluate_reward(tiny["llama"], file)


def test_a_served_judge_is_asked_in_both_orders(project, cli, tmp_path):
    def answer(prompt):
        if "Grade the reply" in prompt:
            return "9" if "kind" in prompt else "1"
        return likes_kind(prompt)

    file = write_lines(tmp_path / "f.jsonl", BEST_OF_N + TIES)
    with scripted_server(answer) as (address, _):
        result = cli("evaluate-reward", project.folder, "m", file, "--server", address, "--json")
        assert result.json["subsets"] == pytest.approx({"Focus": 0.75, "Math": 0, "Ties": 1.01})
        assert address in result.stderr and is_trusted("server", address)
    project.add(kind_pairs(20))
    with scripted_server(lambda _: "A") as (address, _):
        run = train_here(project, "judge", model="m", server=address, steps=1)["name"]
        cli("trust", address, "--forget")
        assert "trust" in cli("evaluate-reward", project.folder, run, status=1).stderr
        cli("trust", address)
        assert project.evaluate_reward(run)["accuracy"] == 0.5


@pytest.mark.long
def test_a_tuned_judge_is_tested_by_its_runs_name(project, tiny, tmp_path):
    lines = kind_pairs(20, origin="person")
    project.add(lines)
    run = train_here(project, "judge-tune", model=tiny["judge"], steps=1)
    found = project.evaluate_reward(run["name"], write_lines(tmp_path / "f.jsonl", lines))
    assert (found["kind"], found["pairs"]) == ("judge", 20) and 10 < found["trained_on"] < 20


def test_what_cannot_be_tested_is_refused_and_work_can_be_cancelled(project, kindness, tmp_path):
    unlabelled = write_lines(tmp_path / "f.jsonl", [pair()])
    for arguments, why in [
        (["kindnes"], "kindness"),
        ([kindness], "No decided pair is in the test split"),
        ([kindness, unlabelled], "no pair with a winner"),
    ]:
        with pytest.raises(PrefdeskError, match=why):
            project.evaluate_reward(*arguments)
    with pytest.raises(PrefdeskError, match="is for a file"):
        project.evaluate_reward(kindness, columns={"a": "x"})
    project.add(kind_pairs(40, origin="model"))
    assert "a model's" in project.evaluate_reward(kindness)["notes"][0]
    stages = []

    def progress(done, stage=""):
        stages.append(stage)
        if stage.startswith("Scored"):
            raise Cancelled

    with pytest.raises(Cancelled):
        project.evaluate_reward(kindness, progress=progress)
    assert stages[-1].startswith("Scored 1 of")
