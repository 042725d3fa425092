"""Our training steps beside TRL's, on the same model, token ids, precision and threads.

    python tests/benchmarks/versus_trl.py [--json] [--rounds N] [--only WORK]... [--device D]

Each run is a process of its own, and the two sides alternate. A round takes about 7 minutes.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean, median

import torch
import transformers

import prefdesk
from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import Task
from prefdesk.errors import Cancelled
from prefdesk.training.backbone.tokens import PromptEncoder
from prefdesk.training.engine.devices import best_device, precision

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.older_transformers import accept_the_name_cache
from support.programs import train_here
from support.real import POLICY

# Prompt tokens, new tokens and steps.
WORK = {
    "reward": (300, None, 2),
    "dpo": (300, None, 2),
    "grpo": (200, 48, 1),
    "grpo_short_prompts": (30, 128, 1),
}
PAIRS, PROMPTS, SAMPLES, RANK, KL_WEIGHT, RATE = 4, 2, 8, 8, 0.04, 1e-5
REWARDED = "The"  # GRPO's reward is 1 for a reply that holds it
SYSTEM, REQUEST = "Help.", "Write a long story about:"
WORDS = [
    "river",
    "stone",
    "house",
    "garden",
    "winter",
    "letter",
    "market",
    "window",
    "bridge",
    "forest",
]


def rows_for(work, tokenizer, steps):
    """Prompts of exactly the wanted length, all in the train split. Each word is one token."""
    size, new, _ = WORK[work]
    rng, prompts, rows = random.Random(0), PromptEncoder(tokenizer), []

    def words(number):
        return "".join(f" {word}" for word in rng.choices(WORDS, k=number))

    def request_for(number):
        ask = {"role": "user", "content": REQUEST + words(number)}
        return Task([{"role": "system", "content": SYSTEM}, ask])

    room = size - len(prompts.encode(request_for(0)))
    assert room > 2, "the template leaves no room for prompts to differ"
    while len(rows) < steps * (PROMPTS if new else PAIRS):
        task = request_for(room)
        if task_split(task) == "train":
            ids = prompts.encode(task)
            assert len(ids) == size
            replies = [words(rng.randint(30, 150) - 1) for _ in range(2)]
            rows.append({"messages": task.prompt, "text": tokenizer.decode(ids), "sides": replies})
    return rows


def ours(work, model, rows, device, scratch, steps):
    """The clock's reading before the first step and after each, and the run's curves."""
    from prefdesk.training.engine.job import Job

    accept_the_name_cache()
    size, new, _ = WORK[work]
    times, stepping, log = {}, Job.stepping, Job.log

    def begin(job, steps):
        times[0] = now(device)
        return stepping(job, steps)

    def note(job, step, *arguments):
        log(job, step, *arguments)
        times[step] = now(device)
        if step == steps and work == "reward":
            raise Cancelled  # its report card would take longer than its steps

    Job.stepping, Job.log = begin, note
    keys = {"model": model, "device": device, "steps": steps, "lora_rank": RANK}
    keys |= {"learning_rate": RATE}
    with prefdesk.open_project(scratch / "study", create=True) as project:
        vote = {"kind": "preference", "a": "0", "b": "1", "choice": "a"}
        project.add(
            {
                "prompt": row["messages"],
                "trajectories": [{"id": n, "text": text} for n, text in enumerate(row["sides"])],
                "judgements": [vote],
            }
            for row in rows
        )
        if work == "reward":
            keys |= {"tuning": "lora", "batch_size": 2 * PAIRS, "max_tokens": 512, "ridge": 1000}
        else:
            keys |= {"checkpoints": 0, "max_prompt_tokens": size, "max_new_tokens": new or 150}
        if work == "dpo":
            keys |= {"batch_size": PAIRS, "test_examples": 0}
        if new:
            (project.folder / "rewards").mkdir()
            term = f'[[terms]]\nkind = "pattern"\npattern = "{REWARDED}"'
            (project.folder / "rewards" / "the.toml").write_text(term)
            keys |= {"reward": "the", "prompts_per_step": PROMPTS, "samples": SAMPLES}
            keys |= {"kl_weight": KL_WEIGHT, "audit_every": 0, "held_out_samples": 0}
        run = train_here(project, "grpo" if new else work, **keys)
    assert run["state"] == "done", run["error"]
    return times, {name: [value for _, value in curve] for name, curve in run["metrics"].items()}


def trl(work, model, rows, device, scratch, steps):
    """At its fastest on our CPU: 1 pair or 4 completions a pass. On a GPU, the whole step."""
    import trl
    from datasets import Dataset
    from peft import LoraConfig

    _, new, _ = WORK[work]
    times, dtype = {}, precision(torch.device(device))

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            times.setdefault(0, now(device))

        def on_step_end(self, _, state, *__, **___):
            times[state.global_step] = now(device)

    total = PROMPTS * SAMPLES if new else PAIRS
    each = total if device != "cpu" else 4 if new else 1
    settings = {
        "output_dir": str(scratch),
        "model_init_kwargs": {"dtype": dtype},
        "use_cpu": device == "cpu",
        "bf16": dtype == torch.bfloat16,
        "gradient_checkpointing": False,
        "per_device_train_batch_size": each,
        "gradient_accumulation_steps": total // each,
        "max_steps": steps,
        "learning_rate": RATE,
        "logging_steps": 1,
        "report_to": "none",
        "save_strategy": "no",
        "disable_tqdm": True,
    }
    kind = "SEQ_CLS" if work == "reward" else "CAUSAL_LM"
    lora = LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type=kind)
    lines = [
        {"prompt": row["text"]}
        | ({} if new else dict(zip(("chosen", "rejected"), row["sides"], strict=True)))
        for row in rows
    ]
    shared = {"train_dataset": Dataset.from_list(lines), "peft_config": lora, "callbacks": [Clock]}
    if work == "reward":
        trainer = trl.RewardTrainer(model, args=trl.RewardConfig(**settings), **shared)
    elif work == "dpo":
        trainer = trl.DPOTrainer(model, args=trl.DPOConfig(**settings), **shared)
    else:

        def has_the(completions, **_):
            return [float(REWARDED in text) for text in completions]

        online = {"num_generations": SAMPLES, "max_completion_length": new, "beta": KL_WEIGHT}
        config = trl.GRPOConfig(**settings, **online, loss_type="grpo")
        trainer = trl.GRPOTrainer(model, has_the, args=config, **shared)
    trainer.train()
    lengths = [line.get("completions/mean_length") for line in trainer.state.log_history]
    return times, {"length": list(filter(None, lengths))}


def now(device):
    if device != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def one_run(train, work, options):
    model, device, warm_up = options.model, options.device, options.warm_up
    timed = options.steps or WORK[work][2]
    steps = warm_up + timed
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        rows = rows_for(work, transformers.AutoTokenizer.from_pretrained(model), steps)
        times, curves = train(work, model, rows, device, Path(scratch), steps)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if device.startswith("cuda"):
        peak = torch.cuda.max_memory_reserved()
    return {
        "step_s": (times[steps] - times[warm_up]) / timed,
        "peak_mb": peak / 1e6,
        "reply_tokens": fmean(curves.get("length") or [0]),
        "sampler_gap": curves.get("sampler_gap"),
    }


def compare(work, options):
    runs = {"ours": [], "trl": []}
    for _ in range(options.rounds):
        for side, found in runs.items():
            command = [sys.executable, __file__, "--side", side, "--only", work]
            command += ["--model", options.model, "--device", options.device]
            command += ["--steps", str(options.steps), "--warm-up", str(options.warm_up)]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            found.append(json.loads(done.stdout))
            print(work, side, found[-1], file=sys.stderr)
    pairs = list(zip(runs["trl"], runs["ours"], strict=True))
    ratios = {key: [a[key] / b[key] for a, b in pairs] for key in ("step_s", "peak_mb")}
    keys = ("step_s", "peak_mb", "reply_tokens")
    sides = {side: {key: median(r[key] for r in x) for key in keys} for side, x in runs.items()}
    return sides | {"speeds": ratios["step_s"], "memory": median(ratios["peak_mb"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=WORK)
    parser.add_argument("--model", default=POLICY)
    parser.add_argument("--device", default=best_device())
    parser.add_argument("--steps", type=int, default=0, help="to time; by default 1 or 2")
    parser.add_argument("--warm-up", type=int, default=0, help="steps before those that are timed")
    parser.add_argument("--side", choices=("ours", "trl"), help="make one run of one side")
    options = parser.parse_args()
    if options.side:
        train = {"ours": ours, "trl": trl}[options.side]
        print(json.dumps(one_run(train, options.only[0], options)))
        return
    found = {work: compare(work, options) for work in options.only or WORK}
    figures = {}
    for work, each in found.items():
        name, _, variant = work.partition("_")
        figures[f"{name}_speed_{variant}".rstrip("_")] = median(each["speeds"])
    if "grpo" in found:
        figures["grpo_memory"] = found["grpo"]["memory"]
    figures |= {"device": options.device, "threads": torch.get_num_threads(), "runs": found}
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
