"""Recordings, from each kind of file into a project, to another copy, and out again."""

import base64
import json

import av
import pytest

import prefdesk
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.media.audio import open_recording
from support.audio import beep, onset, write_audio
from support.data import pair, write_lines
from support.imports import write_csv, write_parquet


@pytest.fixture
def files(tmp_path):
    """Three recordings, told apart by when their beep comes."""
    names = {"a.wav": 0.1, "b.mp3": 0.3, "q.flac": 0.5}
    return [write_audio(tmp_path / "in" / n, beep(at=at), title="Ann") for n, at in names.items()]


def heard(project, name):
    return round(onset(open_recording(project.folder / "media", name).samples(8000), 8000), 1)


def beeps(project):
    """Of the one task: when the beep comes in each recording of its prompt, and of its replies."""
    (task,) = project.tasks()
    prompt = [p.media for step in Task(task["prompt"]).steps for p in step.parts if p.media]
    replies = [side["audio"] for side in task["trajectories"] if "audio" in side]
    return [heard(project, name) for name in prompt], [heard(project, name) for name in replies]


def coded(path):
    return base64.b64encode(path.read_bytes()).decode()


def spoken_pair(files):
    asked = [{"type": "input_audio", "input_audio": {"data": coded(files[2]), "format": "flac"}}]
    return {
        "prompt": [{"role": "user", "content": asked}],
        "trajectories": [{"id": path.stem, "audio": str(path)} for path in files[:2]],
        "judgements": [
            {"kind": "preference", "a": "a", "b": "b", "choice": "a"},
            {"kind": "mark", "on": "b", "verdict": "bad", "region": {"time": [0.3, 0.5]}},
        ],
    }


def test_tables_name_or_embed_recordings(project, files):
    a, b, _ = files
    rows = [["prompt", "audio_a", "audio_b", "winner"], ["Say it.", "a.wav", "b.mp3", "a"]]
    project.import_file(write_csv(a.parent / "votes.csv", rows))
    cells = [{"bytes": path.read_bytes(), "path": None} for path in (a, b)]
    row = {"prompt": "Say it.", "chosen": cells[0], "rejected": cells[1]}
    project.import_file(write_parquet(a.parent / "hub.parquet", [row]))
    row = {"prompt": "Say it.", "chosen": a.name, "rejected": b.name}
    project.import_file(write_lines(a.parent / "pairs.jsonl", [row]))
    assert beeps(project) == ([], [0.1, 0.3])
    assert len(next(project.tasks())["trajectories"]) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda q: {"prompt": "What?", "audio": q.name, "chosen": "x", "rejected": "y"},
        lambda q: {"question": "What?", "audio_path": q.name, "answer_a": "x", "answer_b": "y"},
        lambda q: {"messages": chat("<audio>What?"), "audios": [q.name]},
        lambda q: {"messages": chat([{"type": "input_audio", "input_audio": {"data": coded(q)}}])},
        lambda q: {"messages": chat([{"type": "audio_url", "audio_url": {"url": q.name}}])},
        lambda q: {"messages": chat([{"type": "audio", "audio": q.name}])},
        lambda q: {"messages": chat([{"inlineData": {"mimeType": "audio/x", "data": coded(q)}}])},
    ],
)
def test_a_prompt_may_hold_a_recording(project, files, make):
    project.import_file(write_lines(files[2].parent / "rows.jsonl", [make(files[2])]))
    assert beeps(project) == ([0.5], [])
    assert "base64" not in json.dumps(list(project.tasks()))


def chat(content):
    return [{"role": "user", "content": content}, {"role": "assistant", "content": "A beep."}]


def test_a_spoken_reply_comes_with_its_transcript(project, files):
    said = {"role": "assistant", "audio": {"data": coded(files[0]), "transcript": "Beep."}}
    project.add([{"messages": [{"role": "user", "content": "Beep?"}, said]}])
    (task,) = project.tasks()
    recording, words = task["trajectories"][0]["messages"][0]["content"]
    assert (heard(project, recording["url"]), words["text"]) == (0.1, "Beep.")


def test_bare_samples_stay_as_they_were_given(project):
    data = base64.b64encode(b"\xff\xff\0\0" * 100).decode()
    part = {"type": "input_audio", "input_audio": {"data": data, "format": "pcm16"}}
    project.add([{"messages": chat([part])}])
    assert next(project.tasks())["prompt"][0]["content"] == [part]


def test_a_stored_makers_part_keeps_its_id():
    part = {"type": "audio_url", "audio_url": {"url": "https://example.org/a.wav"}}
    assert Task([{"role": "user", "content": [part]}]).id == "ff47f266f5e761af1303198dd0b3d5af"


def test_a_folder_of_recordings_and_a_video_without_pictures(project, tmp_path):
    folder = tmp_path / "samples" / "Say it"
    write_audio(folder / "one.m4a", beep(at=0.1), cover=True)
    write_audio(folder / "three.mp4", beep(at=0.3), cover=True)
    write_audio(folder / "two.webm", beep(at=0.5))
    write_audio(folder / "with pictures.mp4", pictures_from=0)
    project.import_file(folder.parent)
    assert beeps(project) == ([], [0.1, 0.3, 0.5])
    assert sum("video" in side for side in next(project.tasks())["trajectories"]) == 1


def folders_of(root, folders, names):
    for row, folder in enumerate(folders):
        for column, name in enumerate(names):
            write_audio(root / folder / f"{name}.wav", beep(at=0.1 * row, pitch=300 + 50 * column))
    return root


def models_by_prompt(project):
    return {
        task["prompt"]: sorted(side["model"] for side in task["trajectories"])
        for task in project.tasks()
    }


@pytest.mark.parametrize(
    ("file", "text", "prompts"),
    [
        ("notes.md", "", ["000", "001", "002"]),
        ("vits/001.txt", "One.\r\n", ["000", "One.", "002"]),
        ("prompts.txt", "Nought.\nOne.\nTwo.\n", ["Nought.", "One.", "Two."]),
        ("prompts.json", '{"002": "Two."}', ["000", "001", "Two."]),
    ],
)
def test_folders_of_speech_systems_are_compared_by_utterance(
    project, tmp_path, file, text, prompts
):
    root = folders_of(tmp_path / "tts", ["tacotron", "vits"], ["000", "001", "002"])
    (root / file).write_text(text)
    project.import_file(root)
    assert models_by_prompt(project) == {prompt: ["tacotron", "vits"] for prompt in prompts}


@pytest.mark.parametrize(
    ("stem", "listed", "options"),
    [
        ("seed", {}, []),
        ("take", {"rain": "rain"}, []),
        ("take", {}, ["--map", "prompt=folder", "--map", "model=name"]),
    ],
)
def test_folders_of_prompts_are_not_taken_for_systems(
    project, cli, tmp_path, stem, listed, options
):
    names = [f"{stem}00{n}" for n in range(3)]
    root = folders_of(tmp_path / "sounds", ["rain", "wind"], names)
    if listed:
        (root / "prompts.json").write_text(json.dumps(listed))
    cli("import", project.folder, root, *options)
    assert models_by_prompt(project) == {"rain": names, "wind": names}


def test_a_file_that_is_cut_short_is_named_and_nothing_is_kept(project, files):
    line = spoken_pair(files)
    files[1].write_bytes(files[1].read_bytes()[:4000])
    with pytest.raises(PrefdeskError, match=r"b\.mp3.*is cut short"):
        project.add([line])
    assert not list(project.tasks()) and not list(project.folder.glob("media/*.*"))


def test_label_studios_time_ranges(project, files):
    region = {"start": 0.1, "end": 0.3, "channel": 0, "labels": ["Noise"]}
    result = {"id": "r", "from_name": "label", "to_name": "audio", "type": "labels"}
    annotation = {"completed_by": 1, "result": [result | {"value": region, "original_length": 1}]}
    data = {"text": "Say it.", "audio": "/data/upload/1/a.wav"}
    export = files[0].parent / "export.json"
    export.write_text(json.dumps([{"id": 1, "data": data, "annotations": [annotation]}]))
    project.import_file(export, values={"Noise": "bad"})
    assert beeps(project) == ([], [0.1])
    (mark,) = (each for each in project.judgements() if each["kind"] == "mark")
    assert (mark["verdict"], mark["region"]) == ("bad", {"time": [0.1, 0.3]})


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_an_export_imports_as_it_was(project, files, tmp_path, name):
    project.add([spoken_pair(files)])
    project.export(tmp_path / name)
    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        other.import_file(tmp_path / name)
        assert beeps(other) == ([0.5], [0.1, 0.3])
        ids = [[side["id"] for side in next(p.tasks())["trajectories"]] for p in (project, other)]
        assert ids[0] == ids[1]
    report = project.export(tmp_path / "trl.jsonl", "trl-preference")
    assert report["lines"] == 0 and any("with audio" in why for why in report["left_out"])


def test_pseudonyms_take_out_tags_and_covers(project, tmp_path):
    endings = (".wav", ".aiff", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".webm", ".mkv", ".aac")
    paths = [
        write_audio(tmp_path / f"a{end}", title="Ann Smith", cover=end in (".mp3", ".flac", ".m4a"))
        for end in endings
    ]
    project.add([{"prompt": "P", "trajectories": [{"audio": str(path)} for path in paths]}])
    project.export(tmp_path / "out.jsonl", pseudonyms=True)
    copies = list((tmp_path / "media-pseudonymous").iterdir())
    assert len(copies) == len(endings)
    for copy in copies:
        assert b"Ann Smith" not in copy.read_bytes()
        with av.open(str(copy)) as container:
            assert not container.streams.video
        sound = open_recording(copy.parent, copy.name)
        assert onset(sound.samples(8000), 8000) == pytest.approx(0.5, abs=0.03), copy.suffix


def test_recordings_are_synced_and_erased(project, files, tmp_path):
    (share := tmp_path / "share").mkdir()
    project.add([pair()])
    project.sync(share)
    project.add([spoken_pair(files) | {"source": "voices"}])
    project.sync(share)
    with prefdesk.open_project(tmp_path / "other", create=True) as other:
        other.sync(share)
        assert list(other.judgements()) == list(project.judgements())
        assert len(list(other.folder.glob("media/*.*"))) == 3
        project.erase({"source": "voices"})
        for copy in (project, other):
            copy.sync(share)
            assert not list(copy.folder.glob("media/*.*"))
