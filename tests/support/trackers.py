"""Reading back what the trackers' clients stored on this machine."""

import json
import os
import struct
from collections import defaultdict

from prefdesk.system.settings import data_folder


def keep_trackers_local(monkeypatch):
    """No account or server of whoever runs the tests is used, and no telemetry is sent."""
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    for kind in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(data_folder() / f"wandb-{kind.lower()}"))


def mlflow_run(experiment, store=None):
    """The experiment's only run, and its curves as lists of step and value."""
    from mlflow import MlflowClient

    client = MlflowClient((store or data_folder() / "mlruns").as_uri())
    (run,) = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    histories = {key: client.get_metric_history(run.info.run_id, key) for key in run.data.metrics}
    return run, {key: [(m.step, m.value) for m in each] for key, each in histories.items()}


def wandb_files():
    return sorted((data_folder() / "wandb").glob("offline-run-*/*.wandb"))


def wandb_records(path):
    """All that `wandb sync` would send. The file is a LevelDB log, in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, payload = path.read_bytes(), 7, b""
    while place + 7 <= len(data):
        if (left := -place % 32768) and left < 7:
            place += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, place)
        payload += data[place + 7 : place + 7 + size]
        place += 7 + size
        if kind in (1, 4):  # a whole record, or its last part
            yield Record.FromString(payload)
            payload = b""


def wandb_curves(path):
    curves = defaultdict(list)
    for record in wandb_records(path):
        row = {
            i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in record.history.item
        }
        for name in (name for name in row if name != "step" and not name.startswith("_")):
            curves[name].append((row["step"], row[name]))
    return curves


def tensorboard_curves(run):
    """As TensorBoard's own reader gives them."""
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    events = EventAccumulator(str(run / "tensorboard"), {"tensors": 0}).Reload()
    tags = events.PluginTagToContent("scalars")
    return {t: [(e.step, e.tensor_proto.float_val[0]) for e in events.Tensors(t)] for t in tags}
