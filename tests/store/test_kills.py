"""A few of the kills of tests/benchmarks/kills.py, and that it notices what it looks for."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.long, pytest.mark.skipif(sys.platform != "linux", reason="it forks")]
SCRIPT = Path(__file__).parents[1] / "benchmarks" / "kills.py"
FAULTS = {
    "erased_text_back": (
        "from prefdesk.store.erasure import purge; purge.unused_media = lambda *_: set()"
    ),
    "lost_labels": (
        "from prefdesk.store.store import Store; "
        "Store.add_label = lambda store, *_, **__: store.clock()"
    ),
}


def kills(number, fault=""):
    code = f"{fault}\nimport runpy; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    command = [sys.executable, "-P", "-c", code, "--json", "--kills", str(number)]
    ended = subprocess.run(command, capture_output=True, check=False)
    assert ended.stdout, ended.stderr.decode()
    return ended.returncode, json.loads(ended.stdout)


def test_kills_lose_no_label_and_bring_no_erased_text_back():
    status, result = kills(20)
    assert (status, result["problems"]) == (0, [])
    assert set(result["kills_by_job"].values()) == {4} and result["labels"]


@pytest.mark.parametrize("finding", FAULTS)
def test_the_script_fails_on_a_planted_fault(finding):
    status, result = kills(100, FAULTS[finding])
    assert status == 1 and result[finding]
