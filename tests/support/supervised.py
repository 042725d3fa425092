"""Runs with audits, and annotators who follow a rule."""

import random

from prefdesk.domain.content import content_id
from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import Task, Trajectory
from prefdesk.recipes.files import find_recipe
from prefdesk.runs.audits.reserve import ReservedPair, write_reserve
from prefdesk.runs.scheduler import preflight
from prefdesk.runs.state.folder import RunFolder, read_statuses
from prefdesk.runs.state.record import AuditPair
from support.data import kind_pairs

AUDIT_PROMPTS = [x["prompt"] for x in kind_pairs() if task_split(Task(x["prompt"])) == "audit"]


def opened(project, name):
    return RunFolder(project.folder / "runs" / name)


def weights(project, name):
    from safetensors.torch import load_file  # here, so that tests of runs need no torch

    files = sorted((project.folder / "runs" / name / "model").rglob("*.safetensors"))
    assert files
    return {(path.name, key): x.tolist() for path in files for key, x in load_file(path).items()}


def curves(run):
    return {name: points for name, points in run["metrics"].items() if "second" not in name}


def ended_run(project, name="grpo-1", recipe="grpo", state="done", **keys):
    """A run's folder, for which nothing was trained."""
    source, statuses = find_recipe(recipe, project.folder), read_statuses(project.folder)
    checked = preflight.check_run(source, keys, name, statuses, project.folder)
    RunFolder.create(project.folder / "runs" / name, checked)
    with opened(project, name) as run:
        run.update(state=state)
    return name


def planted_audits(project, name, sizes, every=10):
    """Gives each audit's exchange lines. The policy's reply is `own`, and the reward prefers it."""
    audits = []
    for number, size in enumerate(sizes, 1):
        lines, pairs = [], []
        for place in range(size):
            task = Task(AUDIT_PROMPTS[place % len(AUDIT_PROMPTS)])
            sides = [{"id": x, "text": f"{x} {name} {number} {place}"} for x in ("own", "start")]
            lines.append({"prompt": task.prompt, "trajectories": sides})
            ids = (Trajectory(task.id, {"text": side["text"]}).id for side in sides)
            pairs.append(AuditPair(number * every, task.id, *ids, 1))
        project.add(lines)
        with opened(project, name) as run:
            run.add_audit(pairs)
        audits.append(lines)
    return audits


def audited(project, name, prompts, step=10):
    """Adds an audit's pairs and requests, as the run would, on prompts that need not be new."""
    with opened(project, name) as run:
        made_by = run.origin | {"step": step}
    request = {"trajectories": ["own", "start"], "purpose": "audit", "priority": 10} | made_by
    origins = {"own": made_by, "start": {"model": "base"}}
    sides = [
        {"id": side, "text": f"{side} {made_by}", "on_request": True} | origin
        for side, origin in origins.items()
    ]
    lines = [{"prompt": x, "trajectories": sides, "requests": [request]} for x in prompts]
    project.add(lines)
    return lines


def as_of_the_first_release(project, name):
    """Takes away the run's id."""
    (project.folder / "runs" / name / "id.txt").unlink()
    return name


def vote(project, lines, wins, **about):
    """The policy wins the first `wins` of them."""
    judgement = {
        "kind": "preference",
        "a": "own",
        "b": "start",
        "by": "ann",
        "origin": "person",
    } | about
    project.add(
        line | {"judgements": [{"choice": "a" if place < wins else "b"} | judgement]}
        for place, line in enumerate(lines)
    )


def label_audits(project, name, probability_by_step):
    """A simulated annotator, whose chance of liking the policy's reply depends on its step."""
    rng, tasks = random.Random(0), {Task(t["prompt"]).id: t for t in project.tasks()}
    lines = []
    with opened(project, name) as run:
        for pair in (pair for pair in run.audit_pairs() if pair.own != pair.start):
            choice = "a" if rng.random() < probability_by_step[pair.step] else "b"
            judgement = {"kind": "preference", "a": pair.own, "b": pair.start, "choice": choice}
            judgement |= {"by": "simulated", "origin": "person"}
            lines.append(tasks[pair.task] | {"judgements": [judgement], "requests": []})
    project.add(lines)


def changed_after_its_best(project):
    """Plants grpo-1, whose best audit is at step 10, with changes before that and after it."""
    ended_run(project, "reward-1", "reward")
    with opened(project, "reward-1") as run:
        run.update(report={"saved": True, "reads": "text"})
    ended_run(project, state="paused", reward="reward-1", steps=40, audit_every=10)
    with opened(project, "grpo-1") as run:
        run.checkpoint(10).mkdir(parents=True)
        run.add_event(5, "change", "", {"learning_rate": 0.002})
        run.add_event(12, "change", "", {"kl_weight": 0.5, "weight.reward-1": 3})
        run.update(step=20)
    for lines, wins in zip(planted_audits(project, "grpo-1", [30, 30]), (28, 2), strict=True):
        vote(project, lines, wins)


def audits_with_reserves(project, name, steps, pairs=30):
    """Plants audits as a run makes them, with their requests and twice as many pairs held back."""
    with opened(project, name) as run:
        for step in steps:
            request = {"trajectories": ["own", "start"], "purpose": "audit", "step": step}
            made = []
            for place in range(3 * pairs):
                task = Task(AUDIT_PROMPTS[place % len(AUDIT_PROMPTS)])
                sides = [{"id": x, "text": f"{x} {step} {place}"} for x in ("own", "start")]
                ids = (Trajectory(task.id, {"text": side["text"]}).id for side in sides)
                line = task.body | {"trajectories": sides, "requests": [request | run.origin]}
                made.append(ReservedPair(place - pairs, AuditPair(step, task.id, *ids, 1), line))
            write_reserve(run, step, made[pairs:])
            project.add(each.line for each in made[:pairs])
            run.add_audit([each.pair for each in made[:pairs]])
            run.add_reserve(step, 2 * pairs)
        run.update(step=steps[-1], steps=steps[-1])


def waiting_pairs(project, step):
    """The lines of those planted pairs of a step that the project asks for, and has no label of."""
    waiting = {}
    for line in project.tasks():
        texts = {side["id"]: side.get("text") for side in line["trajectories"]}
        judged = {judgement.get("a") for judgement in line.get("judgements", ())}
        for request in (x for x in line.get("requests", ()) if x.get("step") == step):
            if judged.isdisjoint(request["trajectories"]):
                own, start = sorted(texts[name] for name in request["trajectories"])
                sides = [{"id": "own", "text": own}, {"id": "start", "text": start}]
                waiting[int(own.split()[-1])] = {"prompt": line["prompt"], "trajectories": sides}
    return [waiting[place] for place in sorted(waiting, key=lambda place: content_id(step, place))]
