import gc
import json
import os
import re
import socket
import subprocess
import sys
from functools import cache, partial
from importlib.metadata import PackageNotFoundError
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

# Before any library reads them. The processes that tests start inherit them too.
os.environ |= {"QT_QPA_PLATFORM": "offscreen", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
# TRL imports these clients wherever they are installed.
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
os.environ["WANDB_MODE"] = "offline"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or hundreds of processes compile all anew
os.environ["PREFDESK_SITE"] = os.devnull  # never the machine's own, in a session's fixtures either

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import prefdesk
from prefdesk.interpreter import compatibility
from prefdesk.runs.state.folder import read_statuses
from prefdesk.store.store import Store
from prefdesk.system import hardware
from prefdesk_app.main import main
from support.warm.sitecustomize import read_as_they_load

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A machine that is only for training may have no Qt.
collect_ignore = [] if find_spec("PySide6") else ["app"]
_BEST = hardware.devices()[0].name
_NEEDS_GPU = pytest.mark.gpu, pytest.mark.skipif(_BEST == "cpu", reason="this machine has no GPU")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """With `-m gpu`, a module is skipped if it imports a library that the machine lacks."""
    report = yield
    if report.failed and collector.config.option.markexpr == "gpu":
        lacking = re.search(r"^E +ModuleNotFoundError: (.*)", report.longreprtext, re.MULTILINE)
        if lacking and not re.search(r"'(prefdesk|support)", lacking[1]):
            report.outcome = "skipped"
            report.longrepr = (str(collector.path), 0, f"Skipped: {lacking[1]}")
    return report


@cache
def _why_unfit():
    """Why the queue would refuse this Python, which on a borrowed machine is not ours to choose."""
    try:
        return compatibility.examine_contents(sys.executable).problem
    except PackageNotFoundError:
        return "has no installed Prefdesk"


@pytest.fixture
def fit_python():
    """For a test whose runs go through the worker, which checks the versions itself."""
    if _why_unfit():
        pytest.skip(f"this Python {_why_unfit()}")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=_NEEDS_GPU)])
def device(request, monkeypatch):
    if request.param == "cpu":
        return "cpu"
    if _why_unfit():  # the card is tried with the versions that are there
        from support.older_transformers import accept_the_name_cache

        accept_the_name_cache()
        monkeypatch.setattr(compatibility, "requirements", lambda extra=None: ())
    return _BEST


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFDESK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PREFDESK_SITE", str(tmp_path / "site.toml"))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all of torch, transformers and Qt


@pytest.fixture(scope="session")
def warm_server():
    """Gives the variables that send training processes to it."""
    folder, address = Path(__file__).parent / "support" / "warm", f"prefdesk-tests-{os.getpid()}"
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + address)
        listener.listen()
        command = [sys.executable, "-X", "utf8", "-u", folder / "server.py", str(listener.fileno())]
        server = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
    server.wait()
    with server, pytest.MonkeyPatch.context() as patched:
        patched.setenv("PYTHONPATH", path)
        variables = {"PYTHONPATH": path, "WARM_ADDRESS": address, "WARM_FOR": read_as_they_load()}
        patched.undo()
        yield variables


@pytest.fixture(autouse=True)
def warm_starts(request, monkeypatch):
    if sys.platform == "linux" and _BEST == "cpu" and not request.node.get_closest_marker("cold"):
        for name, value in request.getfixturevalue("warm_server").items():
            monkeypatch.setenv(name, value)


@pytest.fixture
def site(tmp_path):
    """The site-wide settings file, which is not there until a test writes it."""
    return tmp_path / "site.toml"


@pytest.fixture
def project(tmp_path, monkeypatch):
    with prefdesk.open_project(tmp_path / "étude 1", create=True) as opened:
        yield opened
        for status in reversed(read_statuses(opened.folder)):
            if status.active:
                opened.stop(status.name)
        monkeypatch.setenv("PREFDESK_BACKUPS", "off")  # nobody would look at the one on closing


@pytest.fixture
def store(project):
    with Store(project.folder) as opened:
        yield opened


@pytest.fixture(scope="session")
def slurm_daemons():
    from support.slurm import running_slurm

    # Not under tmp_path, since a socket's path must be short.
    with TemporaryDirectory() as folder, running_slurm(Path(folder)) as cluster:
        yield cluster


@pytest.fixture
def slurm(slurm_daemons, fit_python, project, monkeypatch):
    """A real Slurm on loopback, which is the one that this test's commands and workers reach."""
    monkeypatch.setenv("SLURM_CONF", str(slurm_daemons.configuration))
    slurm_daemons.projects.append(project.folder)
    yield slurm_daemons
    slurm_daemons.cancel_all()


@pytest.fixture
def cli():
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        if "--json" in arguments and result.stdout:
            result.json = json.loads(result.stdout)
        return result

    return invoke


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from support.tiny import build_all

    return build_all(tmp_path_factory.mktemp("models"))


@pytest.fixture
def classifier(tiny, tmp_path):
    from support.classifiers import save_classifier

    return lambda kind, *labels, **config: save_classifier(tiny[kind], tmp_path, *labels, **config)


@pytest.fixture
def inference_here(monkeypatch):
    """The inference service's jobs run in this process, where torch is loaded, still as JSON."""
    from support.programs import call_here

    monkeypatch.setattr("prefdesk.runs.inference.InferenceClient.call", call_here)


@pytest.fixture(scope="session")
def tiny_agent(tmp_path_factory):
    from support.tiny_agent import build

    return build(tmp_path_factory.mktemp("agent"))


@pytest.fixture(scope="session")
def tiny_vlms(tmp_path_factory):
    from support.tiny_vlms import build_all

    return build_all(tmp_path_factory.mktemp("vlms"))


@pytest.fixture(scope="session")
def tiny_pipelines(tmp_path_factory):
    from support.tiny_pipelines import build_all

    return build_all(tmp_path_factory.mktemp("pipelines"))


@pytest.fixture(scope="session")
def tiny_family(tmp_path_factory):
    """From a family's name to the folder of its tiny model, which is built when first asked for."""
    from support.tiny_families import save_family

    return partial(save_family, folder=tmp_path_factory.mktemp("families"))
