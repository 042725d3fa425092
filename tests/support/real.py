"""Real models and public data, for the few tests that use them. Run it to fetch the models."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download, try_to_load_from_cache

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
POLICY = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def public_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"the public data file ../shared/data/{name} is absent")
    return DATA / name


def pretrained(name):
    if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"{name} is not on disk: `python tests/support/real.py` fetches it")
    return name


if __name__ == "__main__":
    for model in (ENCODER, POLICY):
        snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
