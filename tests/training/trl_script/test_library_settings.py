"""Our code in a user's process leaves the settings of torch and transformers as they were."""

import subprocess
import sys

import pytest
import transformers

SCRIPT = """
import sys, torch, prefdesk
from transformers.utils import logging

def settings():
    uses_cudnn = torch.backends.cuda.cudnn_sdp_enabled()
    return uses_cudnn, logging.get_verbosity(), logging.is_progress_bar_enabled()

logging.set_verbosity_warning()
logging.enable_progress_bar()
reward = prefdesk.load_reward(sys.argv[1], device="cpu")
assert settings() == (True, logging.WARNING, True), settings()
seen = set()
torch.nn.modules.module.register_module_forward_hook(lambda *_: seen.add(settings()[0]))
reward.score("the cat", ["kind", "rude"])
assert seen == {False}, "it scored with cuDNN's attention"
assert settings() == (True, logging.WARNING, True), settings()
"""


@pytest.mark.long
def test_load_reward_keeps_its_settings_to_itself(tiny, tmp_path):
    classifier = transformers.AutoModelForSequenceClassification
    classifier.from_pretrained(tiny["bert"], num_labels=1).save_pretrained(tmp_path / "reward")
    transformers.AutoTokenizer.from_pretrained(tiny["bert"]).save_pretrained(tmp_path / "reward")
    command = [sys.executable, "-c", SCRIPT, tmp_path / "reward"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
