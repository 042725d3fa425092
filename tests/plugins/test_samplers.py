"""A sampler from a plugin, in the runs that have the key `sampler`."""

import pytest

from prefdesk import PrefdeskError
from support.data import kind_pairs
from support.plugins import add_file
from support.programs import queued_here

SHORT = """
class Limit(plugins.Options):
    longest: int = 1

def short_sampler(model, temperature, *, longest):
    from prefdesk.training.sampling.eager import EagerSampler

    class ShortSampler(EagerSampler):
        def sample(self, requests, heartbeat):
            print("SAMPLED")
            return super().sample([x._replace(max_tokens=longest) for x in requests], heartbeat)

        def weights_updated(self):
            print("UPDATED")

    return ShortSampler(model, temperature)

def register():
    plugins.register_sampler("short", plugins.SamplerSpec(short_sampler, options=Limit))
"""


@pytest.fixture
def keys(project, tiny):
    add_file(project, "short", SHORT)
    project.add(kind_pairs(20))
    return {"model": tiny["llama"], "device": "cpu", "steps": 2, "max_new_tokens": 30}


def test_it_samples_an_online_run_and_hears_of_each_update(project, keys, capsys):
    keys |= {"reward": "json", "prompts_per_step": 2, "audit_every": 0, "sampler": "short"}
    run = queued_here(project, lambda: project.start_run("grpo", held_out_samples=0, **keys))
    assert run["state"] == "done", run["error"]
    assert [length for _, length in run["metrics"]["length"]] == [1, 1]
    calls = [word for word in capsys.readouterr().out.split() if word in ("SAMPLED", "UPDATED")]
    assert calls[calls.index("SAMPLED") :] == ["SAMPLED", "UPDATED"] * 2
    assert list(run["plugins"]) == ["plugins/short.py"]


def test_it_takes_its_own_keys_in_a_sample_run(project, keys):
    keys |= {"sampler": "short", "longest": 2}
    run = queued_here(project, lambda: project.start_run("sample", **keys))
    assert run["state"] == "done", run["error"]
    assert all(1 < length <= 2 for _, length in run["metrics"]["length"])


def test_an_unknown_sampler_is_refused_with_the_choices(project, keys):
    with pytest.raises(PrefdeskError, match=r"sampler.*auto.*eager.*short"):
        project.start_run("sample", sampler="fast", **keys)
