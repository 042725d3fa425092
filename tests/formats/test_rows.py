import gzip
import json
import random

import pytest

from prefdesk import PrefdeskError
from prefdesk.formats import rows
from prefdesk.formats.rows import read_rows
from support.data import everything, read_lines, write_lines

VALUES = [{"prompt": "é\u2028🙂", "n": 1.5}, {"prompt": "x" * 200_000}, {"prompt": "]", "t": True}]
LINES = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in VALUES)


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
        monkeypatch.setattr(rows, "_CHUNK", size)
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
        (b"prompt,chosen\n", "line 1: not JSON"),
        (b'{"prompt": "a"}\n\n{"prompt": "b', "line 3: not valid JSON: unterminated string"),
        (b'{"prompt": "a"}\n{"prompt": "caf\xe9"}', r"line 2: not UTF-8 \(byte 0xE9\)"),
        (b'[\n{"prompt": "a"},\n{"prompt": 1}]', "line 3, record 2: prompt"),
        (b'[\n{"prompt": "a"},\n{"prompt": "b"}', "line 3: not valid JSON: the file ends early"),
        (b'{"prompt": ' + b"[" * 100_000, "nested deeper"),
        (b'{"prompt": "a", "x": ' + b"[" * 70 + b"]" * 70 + b"}", "nested deeper"),
        (b'{"prompt": "' + b"a" * 400_000 + b'"}', "line 1: is longer than the limit"),
        (b'[{"prompt": "' + b"a" * 900_000 + b'"}]', "line 1: is longer than the limit"),
        (gzip.compress(LINES.encode())[:-20], "cut short"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_refused_with_its_cause(project, tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(rows, "MAX_ROW_CHARACTERS", 300_000)
    (tmp_path / "f.jsonl").write_bytes(data)
    with pytest.raises(PrefdeskError, match=rf"f\.jsonl.*{cause}"):
        project.import_file(tmp_path / "f.jsonl")


def test_mangled_lines_are_taken_or_refused_and_never_crash(project, tmp_path):
    chooser = random.Random(0)
    odd = [None, True, -1, 1e300, 10**30, "", "x", "\ud83d", "a\0b", [], [[]], {}, [{}], ["x"]]
    chat = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    lines = [*read_lines(everything(tmp_path)), {"prompt": "q", "chosen": chat, "rejected": chat}]

    def mangle(value):
        if not value or not isinstance(value, dict | list) or chooser.random() < 0.15:
            return chooser.choice(odd)
        copy = value.copy()
        key = chooser.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        copy[key] = mangle(copy[key])
        return copy

    mangled = [mangle(chooser.choice(lines)) for _ in range(3000)]
    project.add(lines[0])
    report = project.import_file(write_lines(tmp_path / "f", [lines[0], *mangled]), skip_bad=True)
    assert 1000 < report["skipped"] < 2900
    for format in ("exchange", "trl-preference"):
        project.export(tmp_path / format, format)
    assert not any(project.import_file(tmp_path / "exchange")["added"].values())
