"""The way in from a script, which leaves the settings of its process as they are.

Loading our training code chooses attention kernels and silences transformers, as suits a run of
our own. In a script, the first would change the training.
"""

import importlib
from typing import Any

import torch
from transformers.utils import logging

from prefdesk.training.trl_script.random_state import preserved_random_state


def load(module: str, name: str) -> Any:
    """A class of this package."""
    uses_cudnn = torch.backends.cuda.cudnn_sdp_enabled()
    verbosity, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    try:
        with preserved_random_state(torch.device("cpu")):
            importlib.import_module("prefdesk.training.backbone.loading")  # now, and not later
            return getattr(importlib.import_module(f"{__package__}.{module}"), name)
    finally:
        torch.backends.cuda.enable_cudnn_sdp(uses_cudnn)
        logging.set_verbosity(verbosity)
        if shows_bars:
            logging.enable_progress_bar()
