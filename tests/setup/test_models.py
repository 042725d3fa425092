import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants

from prefdesk.errors import PrefdeskError
from prefdesk.interpreter import model_cache
from prefdesk.setup.models import files_needed, models_named
from prefdesk.system.settings import update_settings
from support.data import kind_pairs

COMMIT = "b" * 40


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """A stand-in for the hub on loopback, which has one model. Gives the files that it sent."""
    files = {path.name: path.read_bytes() for path in Path(tiny["bert"]).iterdir()}
    files |= dict.fromkeys(["pytorch_model.bin", "tf_model.h5", "onnx/config.json"], b"unwanted")
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            body = files.get(name := path.removeprefix(f"/lab/tiny/resolve/{COMMIT}/"))
            if path.startswith("/api/models/lab/tiny/tree"):
                sizes = {name: len(data) for name, data in files.items()}
                listed = [
                    {"type": "file", "path": n, "size": s, "oid": n} for n, s in sizes.items()
                ]
                body = json.dumps(listed).encode()
            elif path.startswith("/api/models/lab/tiny"):
                listed = [{"rfilename": name} for name in files]
                body = json.dumps({"id": "lab/tiny", "sha": COMMIT, "siblings": listed}).encode()
            elif body and self.command == "GET":
                sent.append(name)
            self.send_response(200 if body else 404)
            self.send_header("X-Error-Code", "" if body else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write((body or b"") * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "own cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield sent
        server.shutdown()


def test_a_fetched_model_is_carried_to_a_machine_that_is_offline(hub, project, tmp_path, cli):
    (fetched,) = cli("fetch-models", "lab/tiny", "--to", tmp_path / "stick", "--json").json
    assert fetched["revision"] == COMMIT and "model.safetensors" in hub
    assert not {"pytorch_model.bin", "tf_model.h5", "onnx/config.json"} & set(hub)
    assert not any(path.is_symlink() for path in (tmp_path / "stick").rglob("*"))

    shutil.move(tmp_path / "stick", tmp_path / "modèles")
    project.add(kind_pairs(30))
    keys = {"model": "lab/tiny", "device": "cpu"}
    assert "fetch-models" in project.wait(project.start_run("reward", **keys))["error"]
    update_settings(model_cache=str(tmp_path / "modèles"))
    run = project.wait(project.start_run("reward", **keys))
    assert run["state"] == "done", run["error"]
    assert len(project.load_reward(run["name"]).score("Hello", ["kind", "rude"])) == 2


def test_a_model_that_a_read_only_cache_lacks_goes_to_the_user_s_own(
    hub, tmp_path, cli, monkeypatch
):
    update_settings(model_cache=str(tmp_path / "lab"))
    assert model_cache.cache_for("lab/tiny") == str(tmp_path / "lab")
    with monkeypatch.context() as patch:
        patch.setattr(model_cache, "may_write", lambda _: False)  # root may write anywhere
        assert "own cache" in cli("fetch-models", "lab/tiny").stdout
    assert model_cache.cached_commit("lab/tiny") == COMMIT and not (tmp_path / "lab").exists()


def test_unknown_names_are_refused(hub, cli):
    assert "Unknown model 'lab/other'" in cli("fetch-models", "lab/other", status=1).stderr
    assert "did you mean 'reward'" in cli("fetch-models", "rewrd", status=1).stderr


def test_a_recipe_stands_for_its_models_on_the_other_machine_s_device():
    assert models_named(["reward", "grpo"], "cuda") == [
        "Qwen/Qwen3-1.7B",
        "facebook/dinov2-small",
        "openai/whisper-tiny",
        "sentence-transformers/all-MiniLM-L6-v2",
    ]
    assert models_named(["dpo", "a/b"], "cpu") == ["HuggingFaceTB/SmolLM2-135M-Instruct", "a/b"]


def test_older_weights_are_taken_only_where_there_are_no_others():
    assert "pytorch_model.bin" in files_needed("a/b", ["config.json", "pytorch_model.bin"])
    with pytest.raises(PrefdeskError, match="not a transformers model"):
        files_needed("a/b", ["config.json", "model.gguf"])
