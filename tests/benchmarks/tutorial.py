"""A checkable task from import to a gain on the test split, by the real commands, over three seeds.

    python tests/benchmarks/tutorial.py [--json] [--write] [--keep FOLDER]

`--write` makes docs/tutorial.md from tutorial.template and this run's output.
"""

import argparse
import inspect
import itertools
import json
import random
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from contextlib import chdir
from pathlib import Path
from statistics import fmean
from string import Template

import prefdesk
from prefdesk.runs.evaluation.record import EvaluationRecord
from prefdesk.runs.state.folder import RunFolder

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.programs import PREFDESK

TEMPLATE = Path(__file__).with_suffix(".template")
PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"

RUNS = ["larger-1", "larger-2", "larger-3"]
SUBJECTS = f"{' '.join(RUNS)} {RUNS[0]}@0"
# The settings were chosen in one run with seed 100, which never met the test split.
COMMANDS = {
    "import": "import study numbers.jsonl",
    "sweep": """sweep study grpo --name larger --grid seed=0,1,2 --wait \\
    --set model=HuggingFaceTB/SmolLM2-135M-Instruct --set device=cpu \\
    --set reward=exact --set answer_format=off --set max_new_tokens=8 \\
    --set steps=30 --set prompts_per_step=8 --set learning_rate=3e-4 --set kl_weight=0 \\
    --set audit_every=0 --set held_out_samples=64 --set held_out_every=10""",
    "runs": "runs study",
    "sampled": f"evaluate study {SUBJECTS} --name sampled",
    "greedy": f"""evaluate study {SUBJECTS} --name greedy \\
    --set temperature=0 --set max_new_tokens=64""",
}


def write_tasks():
    rng = random.Random(0)
    with Path("numbers.jsonl").open("w", encoding="utf-8") as file:
        for pair in rng.sample(list(itertools.combinations(range(10, 100), 2)), 1000):
            a, b = rng.sample(pair, 2)
            prompt = [
                {"role": "system", "content": "Pick the larger."},
                {"role": "user", "content": "7 or 3?"},
                {"role": "assistant", "content": "7"},
                {"role": "user", "content": f"{a} or {b}?"},
            ]
            print(json.dumps({"prompt": prompt, "reference": str(max(pair))}), file=file)


def output_of(name):
    """Runs a command, unless this folder has its output from an earlier call."""
    saved = Path(f"{name}.txt")
    if not saved.exists():
        arguments = shlex.split(COMMANDS[name].replace("\\\n", ""))
        print("prefdesk", shlex.join(arguments), file=sys.stderr)
        done = subprocess.run([PREFDESK, *arguments], stdout=subprocess.PIPE, check=True)
        saved.write_bytes(done.stdout)
    return saved.read_text(encoding="utf-8").rstrip()


def reply_kinds(record, subjects):
    """Shares of these subjects' replies. A well-formed one is just one of the two numbers."""
    rows = []
    outcomes = record.outcomes()
    for prompt in record.prompts():
        numbers = re.findall(r"\d+", prompt.task.steps[-1].text)
        for key, reply in record.replies(prompt.task.id).items():
            if key.subject in subjects:
                text = reply.text.strip()
                is_formed = text in numbers and not reply.cut_off
                rows.append((is_formed, outcomes[key].passed, reply.cut_off, text == numbers[0]))
    return {
        "well_formed": fmean(formed for formed, *_ in rows),
        "cut_off": fmean(cut_off for _, _, cut_off, _ in rows),
        "right_if_well_formed": fmean(passed for formed, passed, *_ in rows if formed),
        "first_if_well_formed": fmean(first for formed, *_, first in rows if formed),
        "failed_ill_formed": fmean(not (formed or passed) for formed, passed, *_ in rows),
    }


def evaluation_figures(name):
    shown = subprocess.check_output([PREFDESK, "evaluation", "study", name, "--json"])
    result = json.loads(shown)
    (group,), (gain,) = result["groups"], result["group_differences"]
    *trained, start = result["subjects"]
    with RunFolder(Path("study", "runs", name).absolute()) as run:
        record = EvaluationRecord(run)
        kinds = {
            "start": reply_kinds(record, [len(RUNS)]),
            "trained": reply_kinds(record, range(len(RUNS))),
        }
    return {
        "prompts": result["prompts"],
        "start": start["pass_at_1"],
        "trained": group["pass_at_1"],
        "seeds": [subject["pass_at_1"] for subject in trained],
        "gain": gain["difference"],
        "interval": gain["interval"],
        "replies": kinds,
    }


def measure():
    with prefdesk.open_project("study") as project:
        runs = [project.run(name) for name in RUNS]
    return {
        "sampled": evaluation_figures("sampled"),
        "greedy": evaluation_figures("greedy"),
        "held_out_pass_rate": {run["name"]: run["metrics"]["held_out_pass_rate"] for run in runs},
        "alarms": {run["name"]: [alarm["kind"] for alarm in run["alarms"]] for run in runs},
    }


def table(head, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def page(figures, outputs):
    def points(share):
        return f"{100 * share:.1f}"

    fields = {"write_tasks": textwrap.dedent(inspect.getsource(write_tasks).partition("\n")[2])}
    for name, command in COMMANDS.items():
        fields[name] = textwrap.indent(f"prefdesk {command}", "    ")
        fields[f"{name}_output"] = f"```text\n{outputs[name]}\n```"
    for name in ("sampled", "greedy"):
        own = figures[name]
        form = own["replies"]["start"]["failed_ill_formed"]
        fields |= {
            f"{name}_start": f"{own['start']:.1%}",
            f"{name}_trained": f"{own['trained']:.1%}",
            f"{name}_gain": points(own["gain"]),
            f"{name}_interval": " to ".join(map(points, own["interval"])),
            f"{name}_form": points(form),
            f"{name}_rest": points(own["gain"] - form),
        }
    curves = figures["held_out_pass_rate"]
    fields["prompts"] = figures["sampled"]["prompts"]
    kinds = sorted({kind for some in figures["alarms"].values() for kind in some})
    fields["alarms"] = ", ".join(f"`{kind}`" for kind in kinds) or "none"
    fields["curves"] = table(
        ["Run", *(f"Step {step}" for step, _ in curves[RUNS[0]])],
        ([f"`{run}`", *(f"{rate:.0%}" for _, rate in curve)] for run, curve in curves.items()),
    )
    titles = {
        "well_formed": "Are well formed: one of the two numbers, and nothing else",
        "right_if_well_formed": "Of the well formed, name the larger number",
        "first_if_well_formed": "Of the well formed, name the first number",
        "cut_off": "Are cut off",
    }
    columns = [
        kinds for name in ("sampled", "greedy") for kinds in figures[name]["replies"].values()
    ]
    fields["kinds"] = table(
        ["Replies that", "Start, sampled", "Trained, sampled", "Start, greedy", "Trained, greedy"],
        ([title, *(f"{each[key]:.1%}" for each in columns)] for key, title in titles.items()),
    )
    return Template(TEMPLATE.read_text(encoding="utf-8")).substitute(fields)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--write", action="store_true", help="make the page")
    parser.add_argument("--keep", type=Path, help="a folder in which a second call goes on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            write_tasks()
            outputs = {name: output_of(name) for name in COMMANDS}
            figures = measure()
    if options.write:
        PAGE.write_text(page(figures, outputs), encoding="utf-8", newline="\n")
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
