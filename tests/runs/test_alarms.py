import random
from math import nan

import pytest

from prefdesk.recipes.files import check_recipe, find_recipe
from prefdesk.runs.alarms import CURVE_ALARMS, WINDOW, curve_alarms

STEPS = 40
CALM = {
    "kl": 0.05,
    "entropy": 2,
    "length": 30,
    "repetition": 0.02,
    "tied_groups": 0.2,
    "cut_off": 0.1,
    "pass_rate": 0.5,
}


def raised(tmp_path, **ends):
    """Each kind's text, as noisy curves hold still, and then move straight to these ends."""
    keys = {"reward": "r", "steps": STEPS, "max_new_tokens": 128}
    recipe = check_recipe(find_recipe("grpo", tmp_path).values(keys))
    rng, curves, found = random.Random(0), {name: [] for name in CALM}, {}
    for step in range(STEPS):
        for name, start in CALM.items():
            share = min(max(step / 10 - 2, 0), 1)
            noise = 1 if name in ends else rng.uniform(0.6, 1.4)
            curves[name].append((start * (1 - share) + ends.get(name, start) * share) * noise)
        found |= dict(curve_alarms(curves, recipe)) if step >= WINDOW else {}
    return found


def test_a_kl_that_is_measured_every_tenth_step_still_raises_its_alarm():
    def alarm(*points):
        return CURVE_ALARMS["kl"]({"kl": [x for kl in points for x in [*[nan] * 9, kl]]}, None)

    assert "from 0.20 to 3.00" in alarm(0.1, 0.2, 1, 3)
    assert alarm(0.1, 2, 2.5, 3) is None


def test_ordinary_training_raises_none(tmp_path):
    assert not raised(tmp_path, kl=0.6, entropy=1, length=45, repetition=0.1, cut_off=0.5)


@pytest.mark.parametrize(
    ("kind", "ends", "evidence"),
    [
        ("kl", {"kl": 3}, "from 0.05 to 3.00 nats a token"),
        ("entropy", {"entropy": 0.1}, "from 2.00 to 0.10"),
        ("length", {"length": 90}, "from 30 to 90 tokens"),
        ("repetition", {"repetition": 0.6}, "60% of their three-token phrases"),
        ("no_signal", {"tied_groups": 1}, "For 5 steps"),
        ("no_signal", {"tied_groups": 1, "pass_rate": 1}, "For 5 steps every reply passed"),
        ("cut_off", {"cut_off": 1}, "100% reach the limit of 128 tokens"),
    ],
)
def test_each_fault_raises_its_own_alarm(tmp_path, kind, ends, evidence):
    found = raised(tmp_path, **ends)
    assert list(found) == [kind] and evidence in found[kind]
