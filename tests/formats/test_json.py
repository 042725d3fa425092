import gzip
import json

import pytest

from prefdesk import PrefdeskError
from prefdesk.formats import limits
from prefdesk.formats.containers import json_rows
from prefdesk.formats.containers.text import TextFile

VALUES = [{"prompt": "é\u2028🙂", "n": 1.5}, {"prompt": "x" * 200_000}, {"prompt": "]", "t": True}]
LINES = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in VALUES)


def read_rows(path):
    return json_rows.json_rows(TextFile(path, None, lambda: None))


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        LINES.rstrip().encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.encode("utf-16-be"),
        LINES.replace("\n", "\r\n").encode(),
        LINES.replace("\n", "\r").encode(),
        ("\n \n" + LINES.replace("\n", "\n\n\ufeff")).encode(),
        gzip.compress(LINES.encode()),
        json.dumps(VALUES).encode(),
        json.dumps(VALUES, indent=2, ensure_ascii=False).encode("utf-16"),
        "\n".join(json.dumps(value, indent=2) for value in VALUES).encode(),
    ],
    ids=range(11),
)
def test_however_it_was_saved_it_reads_the_same(tmp_path, data):
    (tmp_path / "f.jsonl").write_bytes(data)
    assert [row.value for row in read_rows(tmp_path / "f.jsonl")] == VALUES


def test_an_array_reads_the_same_wherever_its_chunks_end(tmp_path, monkeypatch):
    values = [{"prompt": '🙂"\\', "a": [True, None, -1.5e10]}] * 5
    (tmp_path / "f").write_text(json.dumps(values, indent=1))
    for size in range(1, 70):
        monkeypatch.setattr(json_rows, "_CHUNK", size)
        assert [row.value for row in read_rows(tmp_path / "f")] == values


def test_not_a_number_is_a_missing_value(project, tmp_path):
    (tmp_path / "f").write_text('{"prompt": "P", "source": NaN, "meta": {"x": 1e999}}')
    project.import_file(tmp_path / "f")
    (task,) = project.tasks()
    assert task["meta"] == {"x": None} and "source" not in task


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "holds no records"),
        (b'// mine\n{"prompt": "a"}', "line 1: not valid JSON"),
        (b"\x80\x04\x95cos", "is a pickle"),
        (b'{"prompt": "a"}\n\n{"prompt": "b', "line 3: not valid JSON: unterminated string"),
        (
            b'{"prompt": "\xc3\xa9\xc3\xa9"}\n{"prompt": "caf\xe9"}',
            r"line 2: not UTF-8 \(byte 0xE9\)",
        ),
        (b'[\n{"prompt": "a"},\n{"prompt": 1}]', "line 3, record 2: prompt"),
        (b'[\n{"prompt": "a"},\n{"prompt": "b"}', "line 3: not valid JSON: the file ends early"),
        (b'{"prompt": ' + b"[" * 100_000, "nested deeper"),
        (b'{"prompt": "a", "x": ' + b"[" * 70 + b"]" * 70 + b"}", "nested deeper"),
        (b'{"prompt": "' + b"a" * 400_000 + b'"}', "line 1: is longer than the limit"),
        (b'[{"prompt": "' + b"a" * 900_000 + b'"}]', "line 1: is longer than the limit"),
        (gzip.compress(LINES.encode())[:-20], "cut short"),
    ],
    ids=range(12),
)
def test_a_broken_file_is_refused_with_its_cause(project, tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(limits, "MAX_ROW_CHARACTERS", 300_000)
    (tmp_path / "f.jsonl").write_bytes(data)
    with pytest.raises(PrefdeskError, match=rf"f\.jsonl.*{cause}"):
        project.import_file(tmp_path / "f.jsonl")


@pytest.mark.parametrize(
    "whole",
    [
        {"data": [{"prompt": "a"}, {"prompt": "b"}, {"prompt": "c"}], "version": 1},
        {"columns": ["prompt"], "index": [0, 1, 2], "data": [["a"], ["b"], ["c"]]},
        {"prompt": {"0": "a", "1": "b", "2": "c"}},
        {"x": {"prompt": "a"}, "y": {"prompt": "b"}, "z": {"prompt": "c"}},
    ],
)
def test_records_inside_one_object(project, tmp_path, whole):
    (tmp_path / "f").write_text(json.dumps(whole))
    project.import_file(tmp_path / "f")
    assert [task["prompt"] for task in project.tasks()] == ["a", "b", "c"]


def test_what_unpacks_without_end_is_refused(project, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_FREE_BYTES", 1_000_000)
    (tmp_path / "f.gz").write_bytes(gzip.compress(b'{"prompt": "a"}\n' * 500_000))
    with pytest.raises(PrefdeskError, match="over 200 times its own size"):
        project.import_file(tmp_path / "f.gz")
