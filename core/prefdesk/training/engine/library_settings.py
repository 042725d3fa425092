"""Process-wide settings of torch and transformers, for our code in a user's own process.

Our training modules change them as they are imported, as suits a process of our own. In a
script, that would change the user's training and hide their warnings.
"""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import torch
from transformers.utils import logging


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """For running a model. `devices` says why."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        if was_enabled:  # never turned off here, as calls of several threads may end in any order
            torch.backends.cuda.enable_cudnn_sdp(True)


@contextmanager
def own_library_settings() -> Iterator[None]:
    """For importing our modules and loading our models. The caller's settings then return."""
    verbosity, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    try:
        with without_cudnn_attention():
            yield
    finally:
        logging.set_verbosity(verbosity)
        if shows_bars and not logging.is_progress_bar_enabled():
            logging.enable_progress_bar()


def import_for_script(module: str) -> ModuleType:
    """A module of `prefdesk.training`, with the process's settings left as they are."""
    with own_library_settings():
        importlib.import_module("prefdesk.training.backbone.loading")  # now, and not on first use
        return importlib.import_module(f"prefdesk.training.{module}")
