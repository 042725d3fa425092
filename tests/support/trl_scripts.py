"""A lab's TRL script, on a tiny model. It also runs alone: MODEL PROJECT OUTPUT."""

import sys

import torch
import transformers
import trl
from datasets import Dataset

import prefdesk
from support.data import kind_pairs

PAIRS = kind_pairs(16)
PROMPTS = [line["prompt"] for line in PAIRS]


def said(role, text):
    return [{"role": role, "content": text}]


def kindness(completions, **_):
    return [float(reply[0]["content"].split().count("kind")) for reply in completions]


def brevity(completions, **_):
    """It draws from the global generator, as a reward with noise would."""
    return [-len(reply[0]["content"].split()) + torch.rand(()).item() for reply in completions]


def rows(kind, prompts=PROMPTS):
    good, bad = said("assistant", "kind"), said("assistant", "rude")
    for n, prompt in enumerate(said("user", text) for text in prompts):
        yield {
            "DPO": {"prompt": prompt, "chosen": good, "rejected": bad},
            "Reward": {"chosen": prompt + good, "rejected": prompt + bad},
            "KTO": {"prompt": prompt, "completion": bad if n % 2 else good, "label": not n % 2},
            "SFT": {"messages": prompt + good},
        }.get(kind, {"prompt": prompt})


def make_trainer(kind, model, output, *callbacks, prompts=PROMPTS, more=None, **settings):
    transformers.set_seed(0)
    is_online = kind in ("GRPO", "RLOO")
    usual = {
        "output_dir": str(output),
        "model_init_kwargs": {"dtype": torch.float32},
        "use_cpu": True,
        "bf16": False,
        "learning_rate": 0.01,
        "max_steps": 4,
        "per_device_train_batch_size": 4,
        "report_to": "none",
        "save_strategy": "no",
        "disable_tqdm": True,
    }
    if is_online:
        usual |= {"num_generations": 4, "max_completion_length": 5, "reward_weights": [1, 0.1]}
    parts = {"train_dataset": Dataset.from_list(list(rows(kind, prompts)))}
    parts |= {"reward_funcs": [kindness, brevity]} if is_online else {}
    return getattr(trl, f"{kind}Trainer")(
        str(model),
        args=getattr(trl, f"{kind}Config")(**usual | settings),
        callbacks=list(callbacks),
        **parts | (more or {}),
    )


def trained_weights(trainer, **arguments):
    trainer.train(**arguments)
    return torch.cat([weight.detach().flatten() for weight in trainer.model.parameters()])


class AtStep(transformers.TrainerCallback):
    """Calls each function as its step begins."""

    def __init__(self, actions):
        self.actions = actions

    def on_step_begin(self, args, state, control, **_):
        self.actions.get(state.global_step + 1, lambda: None)()


if __name__ == "__main__":
    model, project, output = sys.argv[1:]
    callback = prefdesk.TrlCallback(project, audit_every=2, audit_pairs=4, audit_reserve=0)
    assert torch.backends.cuda.cudnn_sdp_enabled(), "the callback changed the attention kernels"
    assert transformers.logging.get_verbosity() == transformers.logging.WARNING
    trainer = make_trainer("GRPO", model, output, callback, max_steps=100_000)
    trainer.train()
    sys.stdout.write(f"Ended at step {trainer.state.global_step}.\n")
