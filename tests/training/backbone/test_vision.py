"""Prompts with images, on tiny vision-language models."""

import base64
import io
from pathlib import Path
from statistics import fmean

import pytest
import torch
import transformers
from PIL import Image

from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.sample import SampleRecipe
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.terms.checks import best_overlap, box_iou
from prefdesk.runs.scheduler.reward_choice import policy_for
from prefdesk.runs.state.folder import read_statuses
from prefdesk.targets.grounding import box_questions, box_targets
from prefdesk.training.backbone.packing import PackedGroup
from prefdesk.training.judge.local import LocalJudge
from prefdesk.training.lm.policy import Policy
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward
from support.data import write_lines
from support.policies import rollouts, sample
from support.programs import train_here
from support.servers import scripted_server
from support.tiny_judges import answering_vlm
from support.tiny_vlms import colour_lines, user_prompt, write_colour_image

FAST = {"image_size": 32, "max_new_tokens": 1, "learning_rate": 1e-2, "checkpoints": 0}


def load(model, device="cpu", **keys):
    keys = {"max_new_tokens": 5, "max_prompt_tokens": 32, "image_size": 32} | keys
    recipe = SampleRecipe(method="sample", model=str(model), prompts_per_batch=1, **keys)
    return Policy(str(model), recipe, torch.device(device))


def done(project, recipe, *name, **keys):
    run = train_here(project, recipe, *name, **keys)
    assert run["state"] == "done", run["error"]
    return run


@pytest.mark.parametrize("kind", ["smol", "llava"])
def test_sampling_and_packed_reading_equal_the_models_own_pass(tiny_vlms, tmp_path, kind):
    red, blue = (write_colour_image(tmp_path, colour) for colour in ("red", "blue"))
    policy, prompt_parts = load(tiny_vlms[kind]), [(red, "cat"), ("dog", blue, "now", red)]
    prompts = [policy.prompt(Task(user_prompt(*parts)))[0] for parts in prompt_parts]
    groups = sample(policy, prompts, 3)
    packs = [PackedGroup(p, tuple(r.ids for r in g)) for p, g in zip(prompts, groups, strict=True)]
    read = iter(policy.forward(packs).log_probs)
    processor = transformers.AutoProcessor.from_pretrained(tiny_vlms[kind])
    plain = transformers.AutoModelForImageTextToText.from_pretrained(tiny_vlms[kind])
    for parts, replies in zip(prompt_parts, groups, strict=True):
        words = " ".join("<image>" if part.endswith(".png") else part for part in parts)
        images = [Image.open(part).convert("RGB") for part in parts if part.endswith(".png")]
        text = f"<s> user : {words} </s> assistant :"
        inputs = processor(text=[text], images=[images], return_tensors="pt")
        prompt, _ = inputs.pop("input_ids"), inputs.pop("attention_mask")
        for reply in (r for r in replies if plain.config.image_token_id not in r.ids):
            ids = torch.tensor([reply.ids])
            logits = plain(input_ids=torch.cat([prompt, ids], 1), **inputs).logits[0]
            own = logits[prompt.shape[1] - 1 : -1].log_softmax(-1).gather(1, ids.T)[:, 0].tolist()
            assert reply.log_probs == pytest.approx(own, abs=1e-4)
        for reply, row in zip(replies, read, strict=False):
            assert row[: len(reply.ids)].tolist() == pytest.approx(reply.log_probs, abs=1e-4)
    assert policy.packer.packs


def test_a_cut_takes_words_and_never_a_pictures_tokens(tiny_vlms, tmp_path):
    red, blue = (write_colour_image(tmp_path, colour) for colour in ("red", "blue"))
    task = Task(user_prompt("cat " * 20, red, "<image> dog " * 20, blue, "bird now"))
    whole, was_cut = load(tiny_vlms["smol"], max_prompt_tokens=999).prompt(task)
    assert not was_cut
    for most in (8, 30, 70):
        ids, was_cut = load(tiny_vlms["smol"], max_prompt_tokens=most).prompt(task)
        assert was_cut and [x for x in ids if x < 0] == [x for x in whole if x < 0]
        assert sum(x >= 0 for x in ids) == most and ids[-4:] == whole[-4:]
    with pytest.raises(PrefdeskError, match="Lower `image_size`"):
        load(tiny_vlms["smol"]).prompts.encode_within(task, 99, 20, Path())


def test_a_model_that_places_pictures_its_own_way_gets_its_own_pass(
    tiny_vlms, tmp_path, monkeypatch
):
    forward = transformers.LlavaModel.forward

    def shifted(self, input_ids=None, pixel_values=None, position_ids=None, **more):
        if pixel_values is not None:
            position_ids = torch.arange(input_ids.shape[1])[None] // 4
        return forward(
            self, input_ids, pixel_values=pixel_values, position_ids=position_ids, **more
        )

    monkeypatch.setattr(transformers.LlavaModel, "forward", shifted)
    policy = load(tiny_vlms["llava"])
    assert not policy.prompts.vision.is_fast and not policy.packer.packs
    red = write_colour_image(tmp_path, "red")
    prompt = policy.prompt(Task(user_prompt(red, "cat")))[0]
    processor = transformers.AutoProcessor.from_pretrained(tiny_vlms["llava"])
    plain = transformers.AutoModelForImageTextToText.from_pretrained(tiny_vlms["llava"])
    text = "<s> user : <image> cat </s> assistant :"
    inputs = processor(text=[text], images=[Image.open(red)], return_tensors="pt")
    found = policy.forward([PackedGroup(prompt, ((9,),))]).log_probs.item()
    assert found == pytest.approx(plain(**inputs).logits[0, -1].log_softmax(0)[9].item(), abs=1e-5)


def names_the_colour(folder, model, device="cpu"):
    """The chance of the right word, for pictures that it has not seen."""
    policy, probabilities = load(model, device), []
    for colour in ("red", "blue"):
        prompt = policy.prompt(Task(user_prompt(write_colour_image(folder, colour, 200), "cat")))[0]
        completions = tuple((policy.tokenizer.convert_tokens_to_ids(x),) for x in ("red", "blue"))
        odds = policy.forward([PackedGroup(prompt, completions)]).log_probs[:, 0].softmax(0)
        probabilities.append(odds[int(colour == "blue")].item())
    return fmean(probabilities)


@pytest.mark.parametrize("recipe", ["dpo", "grpo"])
def test_a_policy_learns_what_only_the_picture_tells(project, tiny_vlms, tmp_path, recipe, device):
    project.add(colour_lines(tmp_path))
    keys = {"steps": 30, "batch_size": 8, "audit_every": 30, "audit_pairs": 4}
    if recipe == "grpo":
        keys = {"steps": 40, "reward": "exact", "samples": 32, "prompts_per_step": 4}
    run = done(project, recipe, model=tiny_vlms["smol"], device=device, **FAST | keys)
    assert names_the_colour(tmp_path, tiny_vlms["smol"], device) < 0.6
    assert names_the_colour(tmp_path, project.folder / "runs" / run["name"] / "model", device) > 0.8
    assert run["audits"] and "outbox" not in [alarm["kind"] for alarm in run["alarms"]]
    project.send_rollouts(run["name"])
    assert project.stats()["tasks"] == 60 and rollouts(project, run)[0][0]["images"]


@pytest.mark.long
def test_a_reward_model_reads_the_picture(project, tiny_vlms, tmp_path, cli):
    project.add(colour_lines(tmp_path))
    keys = {"tuning": "lora", "steps": 40, "learning_rate": 1e-2, "head_learning_rate": 0.05}
    run = done(project, "reward", "eyes", model=tiny_vlms["smol"], image_size=32, extras="", **keys)
    assert run["report"]["reads"] == "multimodal" and run["report"]["accuracy"] == 1
    model = project.load_reward("eyes")
    for colour, other in (("red", "blue"), ("blue", "red")):
        right, wrong = model.score(
            user_prompt(write_colour_image(tmp_path, colour, 200), "cat"), [colour, other]
        )
        assert right > wrong
    file = write_lines(tmp_path / "new.jsonl", colour_lines(tmp_path, 2))
    assert cli("score", project.folder, "eyes", file).stdout.count('"scores"') == 2
    recipe, keys = policy_for(read_statuses(project.folder)[0])
    assert recipe == "grpo" and keys == {"reward": "eyes", "model": tiny_vlms["smol"]}
    done(project, "grpo", steps=1, credit="span", **FAST | keys)


def test_sample_and_export_keep_the_pictures(project, tiny_vlms, tmp_path):
    project.add(colour_lines(tmp_path, 12))
    run = done(project, "sample", model=tiny_vlms["llava"], max_new_tokens=3)
    assert project.stats()["tasks"] == 12
    assert project.stats()["trajectories"] == 24 + run["report"]["replies"] > 36
    run = done(project, "sft", model=tiny_vlms["smol"], steps=3, **FAST)
    project.export_model(run["name"], tmp_path / "merged", merged=True)
    own = names_the_colour(tmp_path, project.folder / "runs" / run["name"] / "model")
    assert names_the_colour(tmp_path, tmp_path / "merged") == pytest.approx(own, abs=1e-4)


@pytest.mark.parametrize("recipe", ["sample", "reward", "dpo", "grounding", "judge"])
def test_a_text_model_says_that_it_cannot_see(project, tiny, tmp_path, recipe):
    project.add(colour_lines(tmp_path, 12))
    assert "vision-language model" in train_here(project, recipe, model=tiny["llama"])["error"]


def drawn(folder, number, **mark):
    box = {"kind": "mark", "on": "x", "verdict": "good", "origin": "person"}
    box |= {"region": {"step": 0, "box": [0, 0, 0.5, 0.5]}} | mark
    sides = [{"id": "x", "image": write_colour_image(folder, "red", number)}]
    return {"prompt": f"a cat {number}", "trajectories": sides, "judgements": [box]}


def test_drawn_boxes_are_the_targets(project, store, tmp_path):
    own = drawn(tmp_path, 1) | {
        "prompt": user_prompt(write_colour_image(tmp_path, "red", 1), "Where?")
    }
    more = drawn(tmp_path, 2, tag="ear"), drawn(tmp_path, 3, verdict="bad"), own
    project.add([drawn(tmp_path, 0), *more, drawn(tmp_path, 4, origin="model")])
    all_task_data = list(store.all_task_data())
    questions = [task for task_data in all_task_data for task in box_questions(task_data)]
    wanted = [task.steps[0].text.partition("\n")[0].partition(": ")[2] for task in questions]
    assert wanted == ["a cat 0", "ear", "a flaw"] and len(box_targets(all_task_data)) == 4
    reward = CompositeReward(
        RewardTerms.of_kind("box_iou"), ScoringContext(store, torch.device("cpu"))
    )
    for task in (*questions, all_task_data[3].task):
        replies = "[0, 0, 500, 500]", "At [0, 0, 500, 1000].", "No idea"
        sides = [Trajectory(task.id, {"text": text}) for text in replies]
        assert reward.score(ReplyGroup(task, sides)).totals == [1, 0.5, 0]


@pytest.mark.parametrize(
    "reply",
    [
        '[{"box_2d": [\n  200, 100, 900, 400], "label": "ear"}]',  # Gemma's order
        '[{"bbox_2d": [100, 200, 400, 900], "label": "ear"}]',  # Qwen's
        "<|box_start|>(100,200),(400,900)<|box_end|>",
    ],
)
def test_each_familys_way_to_write_a_box_is_read(reply):
    task = Task("Where?", details=({"reference": "[100, 200, 400, 900]"},))
    assert best_overlap(box_iou, task, Trajectory(task.id, {"text": reply})) == 1


def test_grounding_trains_on_boxes_in_their_images_own_splits(project, store, tiny_vlms, tmp_path):
    project.add(drawn(tmp_path, number) for number in range(20))
    all_task_data = list(store.all_task_data())
    assert all(
        task_split(box_questions(task_data)[0]) == task_split(task_data.task)
        for task_data in all_task_data
    )
    run = done(
        project, "grounding", model=tiny_vlms["smol"], steps=2, **FAST | {"max_new_tokens": 6}
    )
    assert None not in [rollout["reward"] for step in rollouts(project, run) for rollout in step]
    assert project.send_rollouts(run["name"]) and project.stats()["tasks"] == 40


@pytest.fixture
def visual(project, tmp_path):
    for name, colours in (("warms", ("blue", "blue", "red")), ("cools", ("red", "red", "blue"))):
        first, *rest = (
            Image.open(write_colour_image(tmp_path, c, n)) for n, c in enumerate(colours)
        )
        first.save(tmp_path / f"{name}.gif", save_all=True, append_images=rest)
    images = [{"image": write_colour_image(tmp_path, colour)} for colour in ("red", "blue")]
    clips = [{"video": str(tmp_path / f"{name}.gif")} for name in ("warms", "cools")]
    project.add(
        [{"prompt": "Paint", "trajectories": images}, {"prompt": "Film", "trajectories": clips}]
    )
    return project


def test_a_server_judges_images_and_clips_against_a_goal(visual):

    def ends_red(content):
        urls = [part["image_url"]["url"] for part in content if part["type"] == "image_url"]
        last_of_a = base64.b64decode(urls[len(urls) // 2 - 1].partition(",")[2])
        return "A" if Image.open(io.BytesIO(last_of_a)).getpixel((9, 9))[0] > 200 else "B"

    with scripted_server(ends_red) as (address, seen):
        keys = {"model": "eyes", "server": address, "goal": "It ends red", "frames": 3}
        assert "send_images" in train_here(visual, "judge", **keys)["error"] and not seen
        done(visual, "judge", send_images=True, **keys)
    assert all("<goal>\nIt ends red" in content[0]["text"] for *_, content in seen)
    assert sorted(sum("image_url" in part for part in content) for *_, content in seen) == [
        2,
        2,
        6,
        6,
    ]
    for line in visual.tasks():
        (judgement,) = line["judgements"]
        assert (
            judgement[judgement["choice"]] == line["trajectories"][0]["id"]
            and judgement["origin"] == "model"
        )


def test_a_local_judge_looks_at_both_sides(visual, store, tiny_vlms, monkeypatch, tmp_path):
    model = answering_vlm(tiny_vlms["smol"], store, tmp_path / "judge")
    answers, answer = [], LocalJudge.answer
    monkeypatch.setattr(LocalJudge, "answer", lambda *a: answers.extend(x := answer(*a)) or x)
    run = done(visual, "judge", model=model, image_size=16, frames=2)
    assert run["report"]["preferences"] == 2
    # The words are the same in both orders, so only the pictures can move the odds.
    assert len({probabilities[0] for probabilities in answers}) == 4
