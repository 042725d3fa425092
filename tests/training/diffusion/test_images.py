"""Image generators, as real runs on tiny pipelines."""

import json
import shutil
from pathlib import Path

import numpy
import pytest
import torch
from PIL import Image

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.keys.image import ImageSamplingRecipe
from prefdesk.recipes.keys.tuning import LoraSettings
from prefdesk.runs.state.folder import RunFolder, made_file
from prefdesk.setup.models import files_needed
from prefdesk.system.trust import trust_file
from prefdesk.training.diffusion.denoising import Denoiser
from prefdesk.training.diffusion.policy import DiffusionPolicy
from support.data import FILLER, pair
from support.policies import save_reward
from support.programs import queued_here, train_here
from support.real import PIPELINE, pretrained
from support.supervised import label_audits
from support.tiny_pipelines import BRIGHTNESS

QUICK = {"denoising_steps": 3}


def done(project, recipe, **keys):
    run = train_here(project, recipe, **QUICK | keys)
    assert run["state"] == "done", run["error"]
    return run


def load_policy(model, rank=None, **keys):
    recipe = ImageSamplingRecipe(method="sample", model=str(model), **QUICK | keys)
    return DiffusionPolicy(
        str(model), recipe, torch.device("cpu"), lambda: None, rank and LoraSettings(rank)
    )


def pixels(model, number=8, **keys):
    return numpy.array(
        load_policy(model, **keys).generate(["red cat"] * number, range(number)), float
    )


def saved(project, run):
    return project.folder / "runs" / run["name"] / "model"


def halves(folder, left, right):
    picture = numpy.full((16, 16, 3), right, numpy.uint8)
    picture[:, :8] = left
    Image.fromarray(picture).save(path := folder / f"{left}-{right}.png")
    return str(path)


def light_wins(folder, prompts=FILLER):
    """Each prompt has images of its own, since those that share one fall in one split."""

    def line(number, prompt):
        greys = {"x": 230 - number, "y": 20 + number}
        sides = [{"id": name, "image": halves(folder, grey, grey)} for name, grey in greys.items()]
        return pair(prompt, choice="a", origin="script") | {"trajectories": sides}

    return [line(*each) for each in enumerate(prompts)]


@pytest.fixture
def brightness(project, tmp_path):
    (tmp_path / "bright.py").write_text(BRIGHTNESS)
    file = str(trust_file(tmp_path / "bright.py"))
    save_reward(project, {"kind": "python", "file": file, "function": "bright"})
    return "mine"


@pytest.mark.parametrize("kind", ["plain", "stable", "unusual"])
def test_sample_draws_new_images_for_prompts_that_have_no_replies(project, tiny_pipelines, kind):
    project.add([{"prompt": "red cat"}, {"prompt": "blue dog"}, pair("A question")])
    for _ in range(2):
        run = done(project, "sample", model=tiny_pipelines[kind], samples=3, batch_images=2)
        assert (run["report"]["images"], run["report"]["unprompted"]) == (6, kind != "stable")
    first, _, text = project.tasks()
    assert [Image.open(side["image"]).mode for side in first["trajectories"]] == ["RGB"] * 6
    assert len(text["trajectories"]) == 2 and project.stats()["requests"] == 8


@pytest.mark.parametrize("kind", ["stable", "large", "flow"])
def test_our_call_of_the_denoiser_is_the_pipelines_own_for_each_prompt(tiny_pipelines, kind):
    own = load_policy(tiny_pipelines[kind], 2, guidance_scale=4)
    denoiser, prompts = Denoiser(own, "red", guided=True), ["blue dog", "red cat runs"]
    latents = torch.cat([denoiser._calls(prompt).latents[-1:] for prompt in prompts])
    ours = denoiser(prompts, latents, own.pipe.scheduler.timesteps[:1].float().repeat(2))
    theirs = torch.cat([denoiser._first_prediction(prompt) for prompt in prompts])
    assert torch.allclose(ours, theirs, atol=1e-4) and not torch.allclose(*ours, atol=1e-4)

    latents = own.pipe(
        "red",
        generator=torch.Generator().manual_seed(0),
        num_inference_steps=3,
        guidance_scale=4,
        output_type="latent",
    ).images
    (decoded,), (drawn,) = denoiser.decode(latents), own.generate(["red"], [0])
    assert numpy.abs(numpy.array(decoded, int) - numpy.array(drawn)).max() <= 1
    assert denoiser.encode(drawn.resize((40, 24))).shape == latents.shape[1:]


def test_diffusion_dpo_moves_towards_the_preferred_images(
    project, tiny_pipelines, tmp_path, device
):
    project.add(light_wins(tmp_path))
    keys = {"steps": 25, "learning_rate": 3e-3, "beta": 5, "device": device}
    run = done(project, "diffusion-dpo", model=tiny_pipelines["plain"], **keys)
    assert pixels(saved(project, run)).mean() > pixels(tiny_pipelines["plain"]).mean() + 15
    report = run["report"]
    assert report["accuracy"] == 1 and report["held_out_loss"] < report["held_out_before"]
    assert report["held_out_before"] == pytest.approx(numpy.log(2))


def test_region_dpo_learns_what_is_good_from_marks_within_images(project, tiny_pipelines, tmp_path):
    def line(prompt, light):
        dark = [0.5, 0, 1, 1] if light == "left" else [0, 0, 0.5, 1]
        sides = [
            {"id": "x", "image": halves(tmp_path, *(230, 20)[:: 1 if light == "left" else -1])}
        ]
        bad = {"kind": "mark", "on": "x", "verdict": "bad", "region": {"step": 0, "box": dark}}
        return {
            "prompt": prompt,
            "trajectories": sides,
            "judgements": [bad, {"kind": "reviewed", "on": "x"}],
        }

    project.add([line(word, light) for word in FILLER for light in ("left", "right")])
    keys = {"model": tiny_pipelines["plain"], "steps": 25, "learning_rate": 3e-3, "beta": 5}
    assert (
        "`diffusion-region-dpo` learns from"
        in train_here(project, "diffusion-dpo", **keys)["error"]
    )
    run = done(project, "diffusion-region-dpo", **keys)
    assert pixels(saved(project, run)).mean() > pixels(tiny_pipelines["plain"]).mean() + 15
    assert run["report"]["region_judgements"] == run["report"]["train_judgements"] / 2 > 0
    project.export_model(run["name"], tmp_path / "out")
    assert "reconstructed formula" in (tmp_path / "out" / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("recipe", ["ddpo", "grpo-guard"])
def test_ddpo_raises_its_reward(project, tiny_pipelines, brightness, recipe, device):
    project.add({"prompt": "red cat"})
    keys = {
        "steps": 12,
        "samples": 16,
        "prompts_per_step": 1,
        "learning_rate": 3e-3,
        "batch_images": 16,
    }
    run = done(
        project,
        recipe,
        model=tiny_pipelines["plain"],
        reward=brightness,
        audit_every=0,
        device=device,
        **keys,
    )
    assert run["report"]["reward_last"] > run["report"]["reward_first"] + 0.03
    assert run["metrics"]["held_out_reward"][0] == [0, run["report"]["held_out_reward_before"]]
    assert run["report"]["held_out_reward_gain_interval"][0] > 0
    assert "held_out_pass_rate" not in run["metrics"]
    assert pixels(saved(project, run)).mean() > pixels(tiny_pipelines["plain"]).mean() + 5


@pytest.mark.parametrize("kind", ["stable", "flow"])
def test_a_tuned_pipeline_is_audited_forked_built_on_and_exported(
    project, tiny_pipelines, brightness, tmp_path, kind
):
    project.add(light_wins(tmp_path, ["red cat"]))
    keys = {"samples": 2, "prompts_per_step": 1, "learning_rate": 0.02, "reward": brightness}
    audits = {"audit_every": 1, "audit_pairs": 2}
    lora = {"lora_alpha": 24, "lora_dropout": 0.1, "lora_target_modules": "to_q, to_out.0"}
    run = done(project, "ddpo", model=tiny_pipelines[kind], steps=3, **keys | audits | lora)
    assert [step for step, _ in run["metrics"]["kl"]] == [1, 3]  # as its weight is 0
    assert all(norm > 0 for _, norm in run["metrics"]["grad_norm"])
    with pytest.raises(PrefdeskError, match=r"has 'q_proj'.* to_k, to_out.0, to_q"):
        recipe = ImageSamplingRecipe(method="sample", model="any")
        wrong = LoraSettings(2, targets=("to_q", "q_proj"))
        DiffusionPolicy(tiny_pipelines[kind], recipe, torch.device("cpu"), lambda: None, wrong)
    assert [audit["pairs"] for audit in run["audits"]] == [2, 2, 2]
    label_audits(project, run["name"], {1: 1, 2: 1, 3: 0})
    assert [audit["pairs"] for audit in project.run(run["name"])["audits"]] == [3, 2, 3]
    assert all(Path(x["image"]).is_file() for line in project.tasks() for x in line["trajectories"])
    assert project.send_rollouts(run["name"]) == 1
    tuned = pixels(saved(project, run), 1)
    assert not numpy.array_equal(tuned, pixels(tiny_pipelines[kind], 1))

    later = done(project, "ddpo", model=run["name"], steps=1, updates=1, audit_every=0, **keys)
    assert later["metrics"]["kl"][0][1] == pytest.approx(0, abs=1e-6)  # from where it started
    assert later["metrics"]["clipped"] == [[1, 0]]
    with pytest.raises(BadFields, match="draws images, and writes no words"):
        project.start_run("dpo", model=run["name"])

    project.export_model(run["name"], out := tmp_path / "out")
    pipe = load_policy(tiny_pipelines[kind]).pipe
    pipe.load_lora_weights(out, weight_name="pytorch_lora_weights.safetensors")
    (theirs,) = pipe(
        "red cat", num_inference_steps=3, generator=torch.Generator().manual_seed(0)
    ).images
    assert numpy.abs(numpy.array(theirs) - tuned).max() <= 1


def test_a_merged_export_draws_the_same_and_the_cards_code_runs(
    project, tiny_pipelines, tmp_path, monkeypatch
):
    project.add(light_wins(tmp_path))
    run = done(project, "diffusion-dpo", model=tiny_pipelines["plain"], steps=3, learning_rate=0.01)
    tuned = pixels(saved(project, run), 1)
    for merged in (False, True):
        project.export_model(run["name"], out := tmp_path / f"out-{merged}", merged=merged)
        card = (out / "README.md").read_text(encoding="utf-8")
        assert tiny_pipelines["plain"] not in card
        code = card.partition("```python\n")[2].partition("```")[0]
        monkeypatch.chdir(out)
        exec(code.replace("'plain'", repr(tiny_pipelines["plain"])), names := {})
        drawn = names["pipe"](num_inference_steps=3, generator=torch.Generator().manual_seed(0))
        assert numpy.abs(numpy.array(drawn.images) - tuned).max() <= 1


@pytest.mark.parametrize("recipe", ["diffusion-dpo", "ddpo"])
def test_a_fork_goes_on_as_if_it_had_never_been_cut(
    project, tiny_pipelines, brightness, tmp_path, recipe
):
    project.add(light_wins(tmp_path))
    keys = {"reward": brightness, "samples": 2, "audit_every": 0} if recipe == "ddpo" else {}
    run = done(project, recipe, model=tiny_pipelines["plain"], steps=4, checkpoints=1, **keys)
    fork = queued_here(project, lambda: project.fork(run["name"], step=2))
    assert (
        fork["report"]["saved"]["adapter_model.safetensors"]
        == run["report"]["saved"]["adapter_model.safetensors"]
    )
    project.delete_run(run["name"])
    with RunFolder(folder := project.folder / "runs" / fork["name"]) as record:
        assert made_file(folder, record.rollouts(2)[0].media["image"]).is_file()


def test_ddpo_takes_the_newest_reward_run_that_reads_images(
    project, tiny_pipelines, tiny, tmp_path
):
    project.add(light_wins(tmp_path))
    assert train_here(project, "reward", "eyes", model=tiny["vision"])["report"]["reads"] == "image"
    run = done(project, "ddpo", model=tiny_pipelines["plain"], steps=1, samples=2)
    assert run["recipe"]["reward"] == "eyes" and run["report"]["missing"] == 0


def test_what_cannot_be_tuned_says_why(project, tiny_pipelines, tiny, tmp_path):
    def error(model, recipe="diffusion-dpo"):
        return train_here(project, recipe, model=model, steps=1, **QUICK)["error"]

    project.add(pair("A question"))
    assert "no prompt to draw" in error(tiny_pipelines["plain"], "sample")
    project.add({"prompt": "red cat"})
    assert "`sample-images` draws images to label" in error(tiny_pipelines["plain"])
    project.add(light_wins(tmp_path))
    assert "not a diffusers pipeline" in error(tiny["llama"])
    assert "neither a usual diffusion schedule nor a flow" in error(tiny_pipelines["unusual"])

    own = Path(shutil.copytree(tiny_pipelines["plain"], tmp_path / "own"))
    index = json.loads((own / "model_index.json").read_text()) | {"unet": ["mine", "Mine"]}
    (own / "model_index.json").write_text(json.dumps(index))
    (own / "unet" / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "code of its own" in error(str(own)) and not (tmp_path / "ran").exists()


def test_a_pipeline_is_fetched_without_its_other_copies_of_the_weights():
    kept = ["unet/diffusion_pytorch_model.safetensors", "text_encoder/pytorch_model.bin"]
    kept += ["model_index.json", "unet/config.json", "tokenizer/merges.txt"]
    others = ["v1-5-pruned.safetensors", "unet/diffusion_pytorch_model.fp16.safetensors"]
    assert files_needed("m", [*kept, *others, "unet/diffusion_pytorch_model.bin"]) == kept


@pytest.mark.real
@pytest.mark.long
def test_a_few_real_steps_on_cifar(project, brightness, device):
    keys = {"model": pretrained(PIPELINE), "device": device}
    project.add({"prompt": "Anything"})
    done(project, "sample-images", samples=4, **keys)
    (line,) = project.tasks()
    drawn = numpy.array([Image.open(side["image"]) for side in line["trajectories"]], float)
    assert drawn.shape == (4, 32, 32, 3)
    assert numpy.abs(numpy.diff(drawn, axis=1)).mean() < 20, "neighbouring pixels of noise differ"
    box = {"step": 0, "box": [0.2, 0.2, 0.6, 0.6]}
    marks = [
        {"kind": "mark", "on": x["id"], "verdict": "bad", "region": box}
        for x in line["trajectories"]
    ]
    # A lone prompt is split by image, and every one of so few may be held out.
    project.add([line | {"judgements": marks}, {"prompt": "Anything else"}])
    run = done(project, "diffusion-region-dpo", steps=3, test_examples=0, denoising_steps=1, **keys)
    first, *later = (loss for _, loss in run["metrics"]["loss"])
    assert first == pytest.approx(numpy.log(2)) and all(loss != first for loss in later)
    keys |= {"model": run["name"], "reward": brightness, "audit_every": 0}
    assert done(project, "ddpo", steps=1, samples=2, **keys)["metrics"]["kl"][0][1] > 0
