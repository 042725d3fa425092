"""Published vision-language families, held to their own processors and forward passes."""

import re
from functools import partial
from importlib.util import find_spec

import pytest
import torch
import transformers
from peft import PeftModel
from PIL import Image

from prefdesk.domain.steps import map_files, steps_of
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.judges.questions import MediaPresentation, pair_questions
from prefdesk.media.pictures import images_in
from prefdesk.recipes.methods.sample import SampleRecipe
from prefdesk.system.trust import trust_file
from prefdesk.training.backbone.packing import PackedGroup, merge_groups
from prefdesk.training.backbone.picture_ids import pictures_among
from prefdesk.training.backbone.processor import load_processor
from prefdesk.training.judge import tune
from prefdesk.training.judge.local import LocalJudge
from prefdesk.training.lm.actor import Actor, RolloutRequest
from prefdesk.training.lm.policy import Policy
from support.policies import curve
from support.pretend_gpu import pretend_gpu
from support.programs import train_here
from support.tiny_vlm_families import VLM_FAMILIES, save_vlm_family
from support.tiny_vlms import colour_lines, user_prompt

SIDE = 96


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return partial(save_vlm_family, folder=tmp_path_factory.mktemp("vlms"))


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media", numbered=False)
    noise = torch.Generator().manual_seed(0)
    for name, shape in (("wide", (56, SIDE)), ("tall", (SIDE, 64))):
        pixels = torch.randint(256, (*shape, 3), generator=noise, dtype=torch.uint8)
        Image.fromarray(pixels.numpy()).save(folder / f"{name}.png")
    return folder


def load(model, media, device="cpu", **keys):
    keys = {"max_new_tokens": 4, "max_prompt_tokens": 999, "image_size": SIDE} | keys
    recipe = SampleRecipe(method="sample", model=model, prompts_per_batch=1, **keys)
    return Policy(model, recipe, torch.device(device), media=media)


class Published:
    """The model as transformers runs it."""

    def __init__(self, address, media):
        self.processor, self.media = load_processor(address), media
        kind = transformers.AutoModelForImageTextToText
        self.model = kind.from_pretrained(address, dtype=torch.float32)

    def inputs(self, messages):
        parts = [part for message in messages for part in message["content"]]
        names = [part["image_url"]["url"] for part in parts if "image_url" in part]
        chat = [
            x | {"content": [{"type": "image"} if "image_url" in p else p for p in x["content"]]}
            for x in messages
        ]
        text = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        images = [[Image.open(self.media / name) for name in names]] if names else None
        return self.processor(
            text=[text], images=images, add_special_tokens=False, return_tensors="pt"
        )

    @torch.no_grad()
    def log_probs(self, messages, reply):
        inputs = dict(self.inputs(messages))
        shape, ids = inputs["input_ids"].shape, torch.tensor([reply])
        for key, x in inputs.items():
            if torch.is_tensor(x) and x.shape[:2] == shape:
                more = ids if key == "input_ids" else x[:, [-1] * len(reply)]
                inputs[key] = torch.cat([x, more], 1)
        logits = self.model(**inputs).logits[0, shape[1] - 1 : -1]
        return logits.log_softmax(-1).gather(1, ids.T)[:, 0].tolist()


PROMPTS = [
    user_prompt("wide.png", "What?"),
    user_prompt("No picture"),
    user_prompt("This ", "tall.png", "wide.png", "or that ", "tall.png"),
]


@pytest.mark.parametrize(
    ("name", "window"),
    # Only a row that fits the window is packed.
    [*((name, None) for name in VLM_FAMILIES), ("gemma3", 1024), ("gemma4", 1024)],
)
def test_samplers_and_passes_give_the_models_own_log_probs(vlm, media, name, window):
    if name == "mistral3":
        pytest.importorskip("torchvision")
    model = vlm(name, window=window)
    published, policy = Published(model, media), load(model, media)
    policy.packer._break_even = 10**6  # as in a model of real width, for which packing pays
    assert policy.prompts.vision.is_fast == (name != "mllama")
    assert policy.packer.packs == (name not in ("mllama", "qwen3.5"))
    prompts = [policy.prompt(Task(messages))[0] for messages in PROMPTS]
    marks = published.processor.tokenizer.added_tokens_decoder

    def words_only(_, logits):
        return logits.index_fill(0, torch.tensor([*marks]), -torch.inf)

    requests = [policy.request(x, seed, logits_hook=words_only) for x in prompts for seed in (1, 2)]
    replies = [reply.ids for reply in policy.sample(requests, lambda: None)]
    wanted = [published.log_probs(PROMPTS[n // 2], reply) for n, reply in enumerate(replies)]
    groups = [PackedGroup(x, tuple(replies[2 * n : 2 * n + 2])) for n, x in enumerate(prompts)]
    for group, n in zip(groups, (0, 2, 4), strict=True):
        found = policy.forward([group]).log_probs
        assert torch.allclose(found, torch.tensor(wanted[n : n + 2]), atol=2e-5)
    assert torch.allclose(policy.forward(groups).log_probs, torch.tensor(wanted), atol=2e-5)
    # In one row, with each prompt's pictures in a completion, as in a pair of traces.
    merged = policy.forward([merge_groups(groups)]).log_probs
    assert torch.allclose(merged, torch.tensor(wanted), atol=2e-5)

    kinds = ("eager", "static") if policy.prompts.vision.is_fast else ("auto",)
    for sampler in (load(model, media, sampler=kind) for kind in kinds):
        requests = [sampler.request(sampler.prompt(Task(x))[0], 3) for x in PROMPTS]
        sampled = sampler.sample(requests, lambda: None)
        read = policy.forward(
            [PackedGroup(x, (reply.ids,)) for x, reply in zip(prompts, sampled, strict=True)]
        )
        for reply, row in zip(sampled, read.log_probs, strict=True):
            assert reply.log_probs == pytest.approx(row[: len(reply.ids)].tolist(), abs=2e-5)


def sampler_gap(model, media, device):
    policy = load(model, media, device)
    prompt = policy.prompt(Task(PROMPTS[2]))[0]
    replies = policy.sample([policy.request(prompt, seed) for seed in (1, 2)], lambda: None)
    read = policy.forward([PackedGroup(prompt, tuple(reply.ids for reply in replies))]).log_probs
    sampled = torch.tensor(replies[0].log_probs)
    return (read[0, : len(sampled)].cpu() - sampled).abs().mean().item()


@pytest.mark.parametrize("name", ["qwen3-vl", "gemma3", "mllama"])
def test_pictures_are_read_on_the_models_device(vlm, media, name):
    model = vlm(name)
    with pretend_gpu("cuda") as device:
        assert sampler_gap(model, media, device) < 0.05  # in bfloat16


@pytest.mark.parametrize("name", ["qwen3.5", "gemma4"])
def test_each_device_samples_from_what_it_trains(vlm, media, name, device):
    assert sampler_gap(vlm(name), media, device) < (1e-5 if device == "cpu" else 0.05)


@pytest.mark.parametrize("name", ["qwen3.5", "qwen3-vl", "gemma4", "mistral3"])
def test_a_project_without_pictures_needs_no_processor_and_no_tower(vlm, tmp_path, name):
    policy = load(vlm(name), tmp_path / "media")
    prompt = policy.prompt(Task("Any words"))[0]
    assert policy.prompts.vision is None and "Any words" in policy.tokenizer.decode(prompt)
    kind = transformers.AutoModelForImageTextToText
    wanted = kind.from_pretrained(vlm(name), dtype=torch.float32)(torch.tensor([prompt])).logits
    found = policy.forward([PackedGroup(prompt, ((9,),))]).log_probs
    assert found.item() == pytest.approx(wanted[0, -1].log_softmax(0)[9].item(), abs=2e-5)
    towers = [x for key, x in policy.model.named_parameters() if re.search("visual|_tower", key)]
    assert all(weights.untyped_storage().nbytes() == 4 for weights in towers)
    assert bool(towers) == (name != "qwen3.5")  # which loads as a language model
    with pytest.raises(PrefdeskError, match="reads text alone"):
        policy.prompt(Task(PROMPTS[0]))


@pytest.mark.skipif(bool(find_spec("torchvision")), reason="it is installed")
def test_a_processor_that_needs_torchvision_says_so(vlm, media):
    with pytest.raises(PrefdeskError, match="needs torchvision to read pictures"):
        load(vlm("mistral3"), media)


def test_a_cut_keeps_the_tokens_that_enclose_a_picture(vlm, media):
    policy = load(vlm("qwen2.5-vl"), media, max_prompt_tokens=16)
    ids, was_cut = policy.prompt(Task(user_prompt("wide.png", "a " * 9, "tall.png", "b " * 99)))
    words = policy.tokenizer.decode([token for token in ids if token >= 0])
    assert was_cut and words.count("<|vision_start|><|vision_end|>") == 2 and "a a" not in words


@pytest.mark.parametrize("name", ["qwen3-vl", "gemma3", "mllama"])
def test_a_judge_answers_as_the_model_would_once_it_meets_a_picture(vlm, media, tmp_path, name):
    cpu, folder = torch.device("cpu"), (tmp_path / "media", SIDE)
    keys = {"thinking": "off", "may_be_tuned": False}
    judge = LocalJudge("", vlm(name), cpu, None, None, lambda: None, folder, **keys)
    assert judge.prompts.vision is None
    sides = [Trajectory("", {"image": str(media / x)}) for x in ("wide.png", "tall.png")]
    judge.answer(pair_questions(Task("Paint"), *sides, "", MediaPresentation())[:1])

    published, vocabulary = Published(vlm(name), media), range(len(judge.tokenizer))
    absolute = [map_files(x, lambda _, name: str(media / name)) for x in PROMPTS]
    prompts = [judge.prompts.encode(Task(messages)) for messages in absolute]
    answers = judge.generator.answer_greedily(prompts, 3, lambda: None, vocabulary)
    for messages, (ids, _, probabilities) in zip(PROMPTS, answers, strict=True):
        assert ids == probabilities.argmax(1).tolist()[: len(ids)]
        found = probabilities.amax(1).log().tolist()[: len(ids)]
        assert found == pytest.approx(published.log_probs(messages, ids), abs=2e-5)


CAMERA = """
from PIL import Image

class Camera:
    def reset(self, task):
        self.size = 60 + task["seed"] % 30
        return Image.new("RGB", (300, 200), "blue")

    def step(self, reply):
        return ["Now", Image.radial_gradient("L").resize((self.size, 64))], len(reply), False
"""


@pytest.fixture
def camera(tmp_path):
    (tmp_path / "camera.py").write_text(CAMERA)
    return str(trust_file(tmp_path / "camera.py"))


@pytest.mark.parametrize("name", ["qwen3-vl", "qwen3.5", "gemma3", "gemma4"])
def test_an_agent_reads_the_pictures_that_it_is_given_between_turns(
    vlm, media, camera, monkeypatch, name
):
    keys = {"environment": camera, "max_turns": 3, "tool_processes": 1, "max_trace_tokens": 999}
    policy = load(vlm(name), media, **keys)
    end, request = policy.prompts.end_of_reply(policy.end_tokens), policy.request
    drawn = []

    def two_words(ids, logits):
        """Its turns would never end. The hook also notes what the model gave."""
        token = end if len(ids) == 2 else 70 + len(ids)
        drawn.append(logits.log_softmax(0)[token].item())
        return torch.full_like(logits, -torch.inf).index_fill(0, torch.tensor(token), 0)

    monkeypatch.setattr(policy, "request", partial(request, logits_hook=two_words))
    recipe = SampleRecipe(method="sample", model=name, prompts_per_batch=1, image_size=SIDE, **keys)
    (reply,) = Actor(policy, recipe, lambda: None).rollout([RolloutRequest(Task("Look"), 0)])
    first, *later = images_in(steps_of(reply.trace.messages, "user"))
    assert Image.open(media / first).size == (SIDE, 64) and len(later) == 3
    packed = reply.trace.packed
    assert len(pictures_among(packed.completions[0])) == 2 and len(drawn) == 9
    assert policy.forward([packed]).log_probs[0].tolist() == pytest.approx(drawn, abs=2e-5)


@pytest.mark.parametrize("name", ["qwen2.5-vl", "qwen3-vl", "qwen3.5", "gemma3", "gemma4"])
def test_a_tools_result_shows_its_picture_in_every_template(vlm, media, name):
    policy = load(vlm(name), media)
    (message,) = user_prompt("Sunny", "wide.png")
    result = steps_of([message | {"role": "tool", "name": "look"}], "user")
    ids = policy.prompts.between(result, policy.end_tokens, media)
    assert len(pictures_among(ids)) == 1
    assert "Sunny" in policy.tokenizer.decode([token for token in ids if token >= 0])


KEYS = {"image_size": 32, "max_new_tokens": 32, "steps": 2, "checkpoints": 0, "audit_every": 0}


def done(project, recipe, *name, **keys):
    run = train_here(project, recipe, *name, **keys)
    assert run["state"] == "done", run["error"]
    return run


@pytest.fixture
def mixed(project, tmp_path):
    """Prompts with a picture, and some with none."""
    lines = [*colour_lines(tmp_path, 16)]
    project.add([*lines, *(x | {"prompt": f"cat {n}"} for n, x in enumerate(lines[:6]))])
    return project


@pytest.mark.parametrize("name", ["qwen3.5", "gemma4"])
def test_an_exported_adapter_gives_the_same_logits_under_the_published_class(
    mixed, vlm, media, tmp_path, name
):
    run = done(mixed, "dpo", model=vlm(name), learning_rate=1e-2, batch_size=4, **KEYS)
    mixed.export_model(run["name"], adapter := tmp_path / "adapter")
    published = Published(vlm(name), media)
    untrained = published.log_probs(PROMPTS[2], (9, 10))
    published.model = PeftModel.from_pretrained(published.model, adapter)
    published.processor = load_processor(str(adapter))
    adapted = [key for key, _ in published.model.named_parameters() if "lora_" in key]
    assert adapted and all(".language_model." in key for key in adapted)
    policy = load(str(mixed.folder / "runs" / run["name"] / "model"), media)
    found = policy.forward([PackedGroup(policy.prompt(Task(PROMPTS[2]))[0], ((9, 10),))])
    wanted = published.log_probs(PROMPTS[2], (9, 10))
    assert found.log_probs[0].tolist() == pytest.approx(wanted, abs=2e-5)
    assert wanted != pytest.approx(untrained, abs=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("name", ["qwen3-vl", "gemma4", "mllama"])
def test_every_recipe_takes_prompts_with_and_without_pictures(mixed, vlm, camera, capsys, name):
    model = {"model": vlm(name), "image_size": 32}
    reward = done(mixed, "reward", "eyes", tuning="lora", steps=2, **model)
    assert reward["report"]["reads"] == "multimodal"
    done(mixed, "sft", batch_size=4, **KEYS | model)
    online = KEYS | model | {"reward": "eyes", "samples": 2, "prompts_per_step": 4}
    online["max_new_tokens"] = 3
    for recipe, keys in (("ppo", {}), ("grpo", {"environment": camera, "tool_processes": 2})):
        run = done(mixed, recipe, **online | keys)
        assert max(curve(run, "sampler_gap")) < 1e-4
    assert mixed.send_rollouts(run["name"])
    assert ("its own forward pass" in capsys.readouterr().out) == (name == "mllama")


@pytest.mark.long
@pytest.mark.parametrize("name", ["qwen3.5", "mllama"])
def test_a_judge_is_tuned_on_pictures(project, vlm, tmp_path, monkeypatch, name):
    monkeypatch.setattr(tune, "_MAX_TESTED", 1)
    project.add(colour_lines(tmp_path, 24))
    keys = {"origins": "unknown", "steps": 4, "batch_size": 2, "learning_rate": 1e-2}
    run = done(project, "judge-tune", model=vlm(name), image_size=32, **keys)
    assert curve(run, "loss")[-1] < curve(run, "loss")[0]
    tuned, pictures = project.folder / "runs" / run["name"] / "model", project.folder / "media"
    judge = LocalJudge(
        "", str(tuned), torch.device("cpu"), None, None, lambda: None, (pictures, 32)
    )
    assert judge.prompts.vision.is_fast == (name != "mllama")
