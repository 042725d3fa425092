"""A reward model of speech learns a planted preference, and finds the fault's time range.

    python tests/benchmarks/audio_reward.py [--json] [--seeds N]... [--models NAME...]

espeak-ng says one sentence twice, in two voices, at two speeds and over two levels of noise. One
of the two gets a fault of 0.3 to 0.6 s, which leaves its length alone. The other is preferred.
The baseline is the same head, labels and units on statistics of the log-mel spectrum.
"""

import argparse
import json
import subprocess
import tempfile
import time
import wave
from pathlib import Path
from statistics import fmean

import numpy
import torch
from transformers import WhisperFeatureExtractor

import prefdesk
from prefdesk.media.audio import open_recording
from prefdesk.recipes.files import check_recipe, find_recipe
from prefdesk.recipes.methods.reward import AUDIO_MODEL
from prefdesk.rewards.evaluation import card
from prefdesk.store.store import Store
from prefdesk.targets.label_targets import OVERALL
from prefdesk.training.reward_model.dataset import RewardDataset, new_encoder, read_reward_labels
from prefdesk.training.reward_model.encoders.audio import LONG_WINDOW, UNITS_A_SECOND, AudioEncoder
from prefdesk.training.reward_model.held_out import HeldOutEvaluation
from prefdesk.training.reward_model.train import label_filter

RATE = 16_000
TRAIN, TEST = 90, 90  # pairs
FAULTS = ("hiss", "stutter", "backwards")
VOICES = ("en-us", "en-gb", "en-gb-scotland", "en-029")
VARIANTS = ("m1", "m2", "m3", "m7", "f1", "f2", "f3", "f4")
WHO = "My sister|The driver|Our teacher|A neighbour|The old farmer|Her doctor|That student|The cook"
DID = "painted|carried|found|repaired|borrowed|measured|dropped|hid|sold|washed|counted|ordered"
WHAT = "a yellow chair|seven boxes|the broken radio|some heavy books|two lamps|a wooden ladder"
WHEN = "today|last night|on Monday|at noon|by the river|upstairs|in June|once more"


def speech(text, path, rng):
    voice = f"{rng.choice(VOICES)}+{rng.choice(VARIANTS)}"
    how = ["-v", voice, "-s", str(rng.integers(150, 200)), "-p", str(rng.integers(30, 70))]
    subprocess.run(["espeak-ng", *how, "-w", path, text], check=True)
    return open_recording(path.parent, path.name).samples(RATE)[:, 0].astype(float)


def plant(fault, samples, rng):
    """Changes a stretch of the speech, and gives its times."""
    size = round(rng.uniform(0.3, 0.6) * RATE)
    last_spoken = numpy.flatnonzero(numpy.abs(samples) > 0.02)[-1]
    start = rng.integers(RATE // 10, last_spoken - size)
    stretch = samples[start : start + size].copy()
    if fault == "hiss":
        stretch += rng.normal(0, stretch.std() * 0.3, size)
    elif fault == "stutter":
        stretch = numpy.resize(stretch[: RATE // 12], size)
    else:
        stretch = stretch[::-1]
    samples[start : start + size] = stretch
    return [start / RATE, (start + size) / RATE]


def save(path, samples, rng):
    noisy = samples + rng.normal(0, samples.std() * 10 ** rng.uniform(-2, -1), len(samples))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(((noisy * rng.uniform(0.3, 0.9)).clip(-1, 1) * 32767).astype("<i2"))
    return str(path)


def lines(folder, seed):
    rng = numpy.random.default_rng(seed)
    texts = set()
    while len(texts) < TRAIN + TEST:
        text = " ".join(rng.choice(words.split("|")) for words in (WHO, DID, WHAT, WHEN)) + "."
        if text in texts:
            continue
        number, fault = len(texts), FAULTS[len(texts) % len(FAULTS)]
        texts.add(text)
        clean, faulty = (speech(text, folder / f"{number}-{n}.wav", rng) for n in range(2))
        region = {"time": plant(fault, faulty, rng)}
        yield {
            "prompt": text,
            "split": "train" if number < TRAIN else "test",
            "trajectories": [
                {"id": name, "audio": save(folder / f"{number}-{name}.wav", samples, rng)}
                for name, samples in (("clean", clean), ("faulty", faulty))
            ],
            "judgements": [
                {"kind": "preference", "a": "clean", "b": "faulty", "choice": "a"},
                {"kind": "mark", "on": "faulty", "verdict": "bad", "region": region, "tag": fault},
                {"kind": "reviewed", "on": "faulty"},
            ],
        }


class LogMel(AudioEncoder):
    """Each band's mean, spread, maximum and change within a unit, in the place of a model."""

    rate = RATE

    def __init__(self):
        self.backbone = torch.nn.Linear(1, 1)
        self.settings = {"baseline": "log-mel", "window": LONG_WINDOW}
        self._extractor = WhisperFeatureExtractor()

    def features(self, samples):
        made = self._extractor(samples, sampling_rate=RATE, padding="longest", return_tensors="pt")
        bands = made.input_features[0].T
        bands = bands - bands.mean()  # whatever its loudness
        changes = bands.diff(dim=0, prepend=bands[:1])
        units = len(samples) * UNITS_A_SECOND // RATE
        bands, changes = (each.reshape(units, -1, each.shape[1]) for each in (bands, changes))
        found = bands.mean(1), bands.std(1), bands.amax(1), changes.abs().mean(1), changes.amax(1)
        return torch.cat(found, 1)


def measure(store, model, signals):
    keys = {"device": "cpu", "audio_model": model or AUDIO_MODEL, "signals": signals}
    recipe = check_recipe(find_recipe("reward", store.folder).values(keys))
    labels = read_reward_labels(store, store.all_task_data(), label_filter(recipe, {}), recipe)
    encoder = new_encoder(recipe, labels, store, torch.device("cpu")) if model else LogMel()
    started = time.process_time()
    dataset = RewardDataset(labels, encoder, recipe, store.folder, lambda: None)
    held_out = HeldOutEvaluation(dataset)
    dataset.fit(dataset.model.head)
    scores = held_out.scores(tuned=False)[OVERALL]
    shares = card.accuracies(held_out.pairs, {"accuracy": scores, "longer": held_out.lengths})
    seconds = time.process_time() - started
    if "regions" not in signals:
        return {"accuracy_without_marks": shares["accuracy"]}
    found = {fault: [] for fault in FAULTS}
    chance, values, is_bad = [], [], []
    for target in (example.label_target for example in labels.test):
        if target.first.region:
            units = dataset.model.unit_scores([dataset.encoded[target.first.side]])[0]
            inside = numpy.isin(numpy.arange(len(units)), dataset.units(target.first))
            found[target.judgement.tag].append(bool(inside[units.argmin()]))
            chance.append(inside.mean())
            values += (-units).tolist()
            is_bad += inside.tolist()
    return {
        "accuracy": shares["accuracy"],
        "longer_wins": shares["longer"],
        "range_auroc": card.auroc(values, is_bad),
        "found": fmean(hit for hits in found.values() for hit in hits),
        **{f"found_{fault}": fmean(hits) for fault, hits in found.items()},
        "found_by_chance": fmean(chance),
        "test_pairs": len(held_out.pairs),
        "cpu_s": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--models", nargs="+", default=[AUDIO_MODEL])
    options = parser.parse_args()
    runs = {model or "log-mel": [] for model in (*options.models, None)}
    for seed in options.seeds:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            with prefdesk.open_project(Path(scratch) / "study", create=True) as project:
                project.add(lines(Path(scratch), seed))
            with Store(Path(scratch) / "study") as store:
                for model in (*options.models, None):
                    runs[model or "log-mel"].append(
                        measure(store, model, ["preferences", "regions"])
                        | measure(store, model, ["preferences"])
                    )
    figures = {
        model: {key: [round(run[key], 3) for run in some] for key in some[0]}
        for model, some in runs.items()
    }
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
