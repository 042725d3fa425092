import json
import os
from importlib.util import find_spec

# Before any library reads them. The processes that tests start inherit them too.
os.environ |= {"QT_QPA_PLATFORM": "offscreen", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
os.environ["PREFDESK_SITE"] = os.devnull  # never the machine's own, in a session's fixtures either

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import prefdesk
from prefdesk.runs import hardware
from prefdesk.runs.folder import read_statuses
from prefdesk.store.store import Store
from prefdesk_app.main import main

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


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=_NEEDS_GPU)])
def device(request):
    return _BEST if request.param == "gpu" else "cpu"


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFDESK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PREFDESK_SITE", str(tmp_path / "site.toml"))


@pytest.fixture
def site(tmp_path):
    """The site-wide settings file, which is not there until a test writes it."""
    return tmp_path / "site.toml"


@pytest.fixture
def project(tmp_path):
    with prefdesk.open_project(tmp_path / "étude 1", create=True) as opened:
        yield opened
        for status in reversed(read_statuses(opened.folder)):
            if status.active:
                opened.stop(status.name)


@pytest.fixture
def store(project):
    with Store(project.folder) as opened:
        yield opened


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


@pytest.fixture(scope="session")
def tiny_agent(tmp_path_factory):
    from support.tiny_agent import build

    return build(tmp_path_factory.mktemp("agent"))


@pytest.fixture(scope="session")
def seers(tmp_path_factory):
    from support.tiny_seers import build_all

    return build_all(tmp_path_factory.mktemp("seers"))


@pytest.fixture(scope="session")
def painters(tmp_path_factory):
    from support.tiny_painters import build_all

    return build_all(tmp_path_factory.mktemp("painters"))
