"""`head = "classifier"`: it learns, and its export scores alike in plain transformers."""

import random
import re

import pytest
import transformers

import prefdesk
from prefdesk.domain.left_out import LeftOut
from prefdesk.errors import BadFields
from support.data import kind_pairs, pair, write_lines
from support.programs import queued_here, train_here

PROMPT = "red cat"
REPLIES = ["kind dog", "rude dog sits here now", "bird", "rude " + "cat " * 80 + "kind"]


def scores_by_the_card(folder):
    """Runs the code in its README, which knows only transformers, on our texts."""
    card = (folder / "README.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", card, re.S)[1]
    assert "prefdesk" not in code
    code = code.replace('"."', repr(str(folder))).replace('"Your prompt"', repr(PROMPT))
    names = {}
    exec(code.replace('["One reply", "Another reply"]', repr(REPLIES)), names)
    return names["scores"]


@pytest.fixture
def roberta(tiny, tmp_path):
    """Its classifier has a hidden layer of its own, which its files lack."""
    config = transformers.RobertaConfig(
        vocab_size=32,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
        initializer_range=0.2,
    )
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny["bert"])
    for part in (transformers.RobertaForMaskedLM(config), tokenizer):
        part.save_pretrained(tmp_path / "roberta")
    return str(tmp_path / "roberta")


@pytest.mark.parametrize(
    ("kind", "labels", "tuning"),
    [
        ("bert", None, "full"),
        ("roberta", None, "lora"),
        ("llama", None, "lora"),
        ("qwen", None, "full"),
        ("gpt2", None, "head"),
        ("bert", ["negative", "positive"], "head"),
        ("llama", ["LABEL_0"], "head"),
    ],
)
def test_it_learns_and_plain_transformers_scores_its_export_alike(
    project, tiny, classifier, roberta, tmp_path, inference_here, kind, labels, tuning
):
    model = classifier(kind, labels)[0] if labels else (tiny | {"roberta": roberta})[kind]
    project.add(kind_pairs(100))
    keys = {"max_tokens": 32} | ({} if tuning == "head" else {"steps": 30, "learning_rate": 3e-3})
    run = train_here(project, "reward", model=model, head="classifier", tuning=tuning, **keys)
    assert run["state"] == "done", run["error"]
    losses = [loss for _, loss in run["metrics"]["loss"]]
    assert losses[-1] < losses[0]
    if tuning != "head":  # a random backbone's one token knows little until it is tuned
        assert run["report"]["accuracy"] > 0.9
    ours = project.load_reward(run["name"], device="cpu").score(PROMPT, REPLIES)
    assert len({round(score, 3) for score in ours}) == len(REPLIES)
    folder = tmp_path / "exported"
    assert project.export_model(run["name"], folder)["dtype"] == "float32"
    assert scores_by_the_card(folder) == pytest.approx(ours, abs=2e-4)
    again = prefdesk.load_reward(folder, device="cpu").score(PROMPT, REPLIES)
    assert again == pytest.approx(ours, abs=2e-4)
    texts = [path.read_text("utf-8") for path in folder.iterdir() if path.suffix != ".safetensors"]
    assert not any(model in text or str(project.folder) in text for text in texts)


def test_tuning_fits_labels_that_the_frozen_backbone_cannot_tell_apart(project, tiny):
    rng = random.Random(0)
    lines = kind_pairs(30)
    for line in lines:
        line["judgements"][0]["choice"] = rng.choice("ab")
    project.add(lines)
    keys = {"tuning": "full", "steps": 40, "learning_rate": 1e-3}
    run = train_here(project, "reward", model=tiny["llama"], head="classifier", **keys)
    assert run["metrics"]["loss"][-1][1] < 0.4  # a head that is held at 0 has 0.69


def test_a_units_run_is_refused_with_a_way_out_that_works(
    project, tiny, cli, tmp_path, inference_here
):
    lines = kind_pairs(30)
    span = {"kind": "mark", "on": "y", "verdict": "bad", "region": {"step": 0, "span": [0, 2]}}
    lines[0]["judgements"].append(span)
    lines[1]["trajectories"][0]["text"] += " cat" * 99
    project.add(lines)
    units = train_here(project, "reward", model=tiny["bert"])["name"]
    refusal = cli("export-model", project.folder, units, tmp_path / "out", status=1).stderr
    assert f"fork PROJECT {units} --step 0 --set head=classifier" in refusal
    assert not (tmp_path / "out").exists()

    run = queued_here(project, lambda: project.fork(units, step=0, head="classifier"))
    report = run["report"]
    assert report["left_out"] == {LeftOut.NOT_OVERALL: 1} and report["starts_cut"] == 1
    cli("export-model", project.folder, run["name"], tmp_path / "out", "--step", 1, status=1)
    cli("export-model", project.folder, run["name"], tmp_path / "out")
    file = write_lines(tmp_path / "f.jsonl", [pair("cat " * 99)])
    assert "was cut" in cli("score", project.folder, run["name"], file).stderr
    assert "no units" in cli("score", project.folder, run["name"], file, "--units", status=1).stderr
    for recipe in ("span-credit", "guided"):
        with pytest.raises(BadFields, match="has a classifier head"):
            train_here(project, recipe, reward=run["name"])


@pytest.mark.parametrize(
    ("key", "value"), [("extras", "checks"), ("reads", "image"), ("load_in_4bit", True)]
)
def test_keys_that_it_cannot_use_are_refused(project, key, value):
    with pytest.raises(BadFields) as raised:
        train_here(project, "reward", head="classifier", **{key: value})
    assert "head" in raised.value.problems[key]
