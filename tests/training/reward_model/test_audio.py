"""A reward model of recordings, on tiny random models of the real classes."""

import json

import numpy
import pytest
import torch
import transformers

import prefdesk
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.judges.questions import pair_questions
from prefdesk.rewards.evaluation.card import auroc
from prefdesk.runs.state.folder import RunFolder
from prefdesk.training.backbone.speech import layer_states
from support.audio import write_audio
from support.data import write_lines
from support.programs import train_here
from support.tiny import save_each

RATE = 16_000


def _whisper():
    sizes = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "vocab_size": 8}
    sizes |= {f"{part}_attention_heads": 2 for part in ("encoder", "decoder")}
    sizes |= {f"{part}_ffn_dim": 32 for part in ("encoder", "decoder")}
    sizes |= {f"{kind}_token_id": 0 for kind in ("pad", "bos", "eos", "decoder_start")}
    config = transformers.WhisperConfig(**sizes, init_std=0.1)
    return transformers.WhisperModel(config), transformers.WhisperFeatureExtractor()


def _wav2vec2():
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Wav2Vec2Config(**sizes, intermediate_size=32, conv_dim=[16] * 7)
    return transformers.Wav2Vec2Model(config), transformers.Wav2Vec2FeatureExtractor()


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    return save_each(tmp_path_factory.mktemp("speech"), _whisper, _wav2vec2)


def hum(rng, path, fault=None, seconds=None):
    """A tone of any pitch, loudness and length. A fault is 0.4 s of hiss from that time on."""
    time = numpy.arange(round((seconds or rng.uniform(1.2, 1.6)) * RATE)) / RATE
    samples = rng.uniform(0.1, 0.4) * numpy.sin(2 * numpy.pi * rng.uniform(150, 400) * time)
    is_faulty = numpy.zeros(len(time)) if fault is None else (fault <= time) & (time < fault + 0.4)
    samples += rng.normal(0, 0.002 + 0.1 * is_faulty)
    return str(write_audio(path, samples, RATE, layout="mono"))


def as_said(path):
    said = [{"type": "audio_file", "url": path}, {"type": "text", "text": "Hm."}]
    return {"messages": [{"role": "assistant", "content": said}]}


def planted(folder, tasks, *, shuffled=False, body=lambda path: {"audio": path}):
    """Shuffled, a training task's labels name either side, and any time in it."""
    rng = numpy.random.default_rng(0)
    for n in range(tasks):
        start = rng.uniform(0, 0.8)
        paths = [hum(rng, folder / f"{n}x.wav"), hum(rng, folder / f"{n}y.wav", start)]
        is_test = n >= tasks / 2
        good, bad = "xy"
        if shuffled and not is_test:
            (good, bad), start = ("xy", "yx")[n % 2], rng.uniform(0, 0.8)
        yield {
            "prompt": str(n),
            "split": "test" if is_test else "train",
            "trajectories": [{"id": x} | body(path) for x, path in zip("xy", paths, strict=True)],
            "judgements": [
                {"kind": "preference", "a": good, "b": bad, "choice": "a"},
                {
                    "kind": "mark",
                    "on": bad,
                    "verdict": "bad",
                    "region": {"time": [start, start + 0.4]},
                },
                {"kind": "reviewed", "on": bad},
            ],
        }


def trained(project, **keys):
    run = train_here(project, "reward", **keys)
    assert run["state"] == "done", run["error"]
    return run


def test_it_learns_a_planted_preference_and_finds_the_time_range(
    project, speech, tiny, tmp_path, cli, inference_here
):
    project.add(planted(tmp_path, 48))
    run = trained(project, model=tiny["bert"], audio_model=speech["whisper"])
    report = run["report"]
    assert (report["reads"], report["test_pairs"]) == ("audio", 24)
    assert report["accuracy"] > 0.9 > 0.75 > report["longer_wins"] and report["span_auroc"] > 0.95

    rng = numpy.random.default_rng(1)
    reward = prefdesk.load_reward(project.folder / "runs" / run["name"])
    units = reward.explain("Long", {"audio": hum(rng, tmp_path / "long.wav", 41, 45)})["units"]
    times = numpy.array([unit["region"]["time"] for unit in units])
    assert (len(times), times[0, 0], times[-1, 1]) == (450, 0, 45)
    is_faulty = (times.mean(1) > 41) & (times.mean(1) < 41.4)
    assert auroc([-unit["score"] for unit in units], is_faulty.tolist()) > 0.99
    with pytest.raises(PrefdeskError, match="reads recordings alone"):
        reward.score("Words", ["Hm."])

    sides = [{"id": x, "audio": f"47{x}.wav"} for x in "xy"]
    file = write_lines(tmp_path / "new.jsonl", [{"prompt": "P", "trajectories": sides}])
    scores = json.loads(cli("score", project.folder, run["name"], file).output)["scores"]
    assert scores["x"] > scores["y"]


def test_whisper_scores_a_sound_alike_early_and_late_in_a_recording(project, speech, tmp_path):
    project.add(planted(tmp_path, 10))
    run = trained(project, model=speech["whisper"])
    reward = prefdesk.load_reward(project.folder / "runs" / run["name"])
    two_seconds = numpy.random.default_rng(0).normal(0, 0.1, 2 * RATE)
    path = write_audio(tmp_path / "long.wav", numpy.tile(two_seconds, 9), RATE, layout="mono")
    scores = [unit["score"] for unit in reward.explain("Long", {"audio": str(path)})["units"]]
    assert len(scores) == 180 and numpy.std(scores[40:60]) > 1e-3
    assert scores[140:160] == pytest.approx(scores[40:60], abs=1e-5)


@pytest.mark.parametrize(("choice", "rule"), [("a", "louder"), ("b", "quieter")])
def test_the_card_says_when_level_alone_explains_the_labels(
    project, speech, tmp_path, choice, rule
):
    def side(name, n, level, seconds):
        samples = numpy.random.default_rng(n).normal(0, level, round(seconds * RATE))
        return {"id": name, "audio": str(write_audio(tmp_path / f"{n}{name}.wav", samples, RATE))}

    project.add(
        {
            "prompt": str(n),
            "split": "test" if n < 6 else "train",
            # The quiet one is often long enough to have more energy.
            "trajectories": [side("x", n, 0.12, 0.5), side("y", n, 0.1, (0.4, 1)[n % 2])],
            "judgements": [{"kind": "preference", "a": "x", "b": "y", "choice": choice}],
        }
        for n in range(12)
    )
    report = trained(project, model=speech["whisper"])["report"]
    levels = {name: report[f"{name}_wins"] for name in ("louder", "quieter")}
    assert levels == {"louder": None, "quieter": None} | {rule: 1}
    assert report["longer_wins"] == 0.5


def test_shuffled_labels_teach_neither(project, speech, tmp_path):
    project.add(planted(tmp_path, 48, shuffled=True))
    report = trained(project, model=speech["whisper"])["report"]
    assert not (report["accuracy"] > 0.9 and report["span_auroc"] > 0.95)


@pytest.mark.parametrize(("model", "tuning"), [("whisper", "lora"), ("wav2vec2", "full")])
def test_a_tuned_model_of_spoken_replies_scores_as_it_was_tested(
    project, speech, tmp_path, model, tuning
):
    lines = list(planted(tmp_path, 10, body=as_said))
    long = hum(numpy.random.default_rng(2), tmp_path / "long.wav", seconds=21)
    lines[0]["trajectories"][0] |= as_said(long)
    project.add(lines)
    run = trained(project, model=speech[model], tuning=tuning, steps=2, batch_size=10)
    with RunFolder(project.folder / "runs" / run["name"]) as folder:
        tested = [rollout.reward for rollout in folder.rollouts(2)]
    reward = prefdesk.load_reward(project.folder / "runs" / run["name"])
    (score,) = reward.score("9", [as_said(str(tmp_path / "9y.wav"))])
    assert min(abs(score - each) for each in tested) < 1e-4


def test_the_unpadded_pass_is_whispers_own_at_thirty_seconds():
    encoder = _whisper()[0].encoder.eval()
    inputs = torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        own = encoder(inputs).last_hidden_state[0]
        assert torch.allclose(layer_states(encoder, inputs)[-1], own, atol=1e-5)


def test_judges_and_policies_say_that_they_cannot_hear(project, tiny, tmp_path):
    asked = [{"type": "audio_file", "url": str(write_audio(tmp_path / "q.wav"))}]
    verdict = {"kind": "preference", "a": "x", "b": "y", "choice": "a"}
    project.add(
        {
            "prompt": [{"role": "user", "content": [*asked, {"type": "text", "text": str(n)}]}],
            "trajectories": [{"id": "x", "text": "kind"}, {"id": "y", "text": "rude"}],
            "judgements": [verdict],
        }
        for n in range(12)
    )
    for recipe in ("judge", "sample", "dpo", "reward"):
        run = train_here(project, recipe, model=tiny["llama"])
        assert run["state"] == "failed" and "hear" in run["error"], (recipe, run["error"])
    with pytest.raises(PrefdeskError, match="cannot hear"):
        pair_questions(Task("P"), *(Trajectory("", {"audio": name}) for name in "ab"))
