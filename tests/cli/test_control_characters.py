"""Users' text cannot steer a terminal, and stays whole in data."""

import csv
import io
import sys

import pytest

from prefdesk.cli.common import ProgressLine
from prefdesk.cli.console import data_stream, prepare_streams
from support.data import pair, write_lines

STEERING = "x\x1b]0;title\x07\x1b[2J\x9b\r\x08\u202ey"
SHOWN = "x␛]0;title␇␛[2J<U+009B>␍␈<U+202E>y"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def file(tmp_path):
    lines = [pair(str(n), choice="a", by=STEERING, origin="person") for n in range(2)]
    return write_lines(tmp_path / "f.jsonl", [line | {STEERING: 1} for line in lines])


def test_messages_and_errors_show_controls_as_symbols(project, cli, file):
    project.settings(question=STEERING)
    results = [cli("import", project.folder, file)]
    results += [cli(command, project.folder) for command in ("stats", "quality", "settings")]
    results += [cli("stats", project.folder / STEERING, status=1)]
    for result in results:
        assert "␛]0;title␇" in result.output
        assert not set(result.output) & set("\x1b\x07\x9b\x08\u202e")


def test_json_and_piped_exports_keep_them(project, cli, file):
    project.import_file(file)
    assert list(cli("stats", project.folder, "--json").json["judges"]) == [STEERING]
    piped = cli("export", project.folder, "--format", "csv").stdout_bytes.decode("utf-8-sig")
    assert {row["by"] for row in csv.DictReader(io.StringIO(piped, newline=""))} == {STEERING}


def test_a_terminal_gets_symbols_in_an_export_and_in_progress(monkeypatch):
    out, err = Terminal(newline=""), Terminal(newline="")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        prepare_streams()
        data_stream().write(STEERING)
        ProgressLine().show(STEERING)
    assert (out.getvalue(), err.getvalue()) == (SHOWN, f"\r{SHOWN}")
