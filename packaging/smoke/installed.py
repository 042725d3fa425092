"""Tries an installed copy by using it, with no network. Run it with that copy's own Python:

PYTHON -I packaging/smoke/installed.py PREFDESK_COMMAND [CHECK]...
"""

import json
import os
import pkgutil
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any

PAIRS = [{"prompt": f"Où {n}?", "chosen": "Ici", "rejected": "Là"} for n in range(3)]


def run(*command: object, **variables: str) -> str:
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=300,
    )
    assert done.returncode == 0, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def prefdesk(*arguments: object, **variables: str) -> str:
    return run(sys.argv[1], *arguments, **variables)


def stats(project: str) -> Any:
    return json.loads(prefdesk("stats", project, "--json"))


def imported(file: str) -> Any:
    prefdesk("import", f"étude {file}", file)
    return stats(f"étude {file}")


def check_command() -> None:
    assert metadata.version("prefdesk") in prefdesk("--version")
    assert prefdesk("--help").startswith("Usage: prefdesk ")


def check_isolation() -> None:
    Path("click.py").write_text("raise SystemExit('the wrong click')")
    prefdesk("--version", PYTHONPATH=str(Path.cwd()), PYTHONHOME=str(Path.cwd()))


def check_contents() -> None:
    home = Path(sys.prefix).parent
    assert (home / "LICENSE.txt").read_text(encoding="utf-8").startswith("MIT License")
    notices = (home / "THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
    for wheel in metadata.distributions():
        assert wheel.name == "prefdesk" or f"\n{wheel.name} {wheel.version} (" in notices
    assert not util.find_spec("torch")
    for source in Path(os.__file__).parent.rglob("*.py"):
        # Flag 1 is bytecode that stays valid whatever its source's time.
        assert Path(util.cache_from_source(source)).read_bytes()[4] == 1, source


def import_all(package: str, but: str = "") -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if module.name != but and not module.name.endswith("__main__"):
            import_module(module.name)
            if module.ispkg:
                import_all(module.name, but)


def check_modules() -> None:
    import_all("prefdesk", but="prefdesk.training")
    for name in ("bz2", "ctypes", "hf_xet", "lzma", "pyexpat", "tensorboardX.proto.event_pb2"):
        import_module(name)
    assert import_module("huggingface_hub").snapshot_download
    if sys.platform == "linux":
        assert import_module("submitit").SlurmExecutor


def check_tables() -> None:
    import pyarrow
    import pyarrow.ipc
    import pyarrow.parquet

    table = pyarrow.Table.from_pylist(PAIRS)
    pyarrow.parquet.write_table(table, "pairs.parquet", compression="zstd")
    with pyarrow.ipc.new_file("pairs.arrow", table.schema) as writer:
        writer.write_table(table)
    for file in ("pairs.parquet", "pairs.arrow"):
        assert imported(file)["judgements"] == {"preference": 3}
    prefdesk("export", "étude pairs.arrow", "--format", "trl-preference", "-o", "out.parquet")
    assert imported("out.parquet")["judgements"] == {"preference": 3}


def check_xlsx() -> None:
    import xlsxwriter

    with xlsxwriter.Workbook("pairs.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([list(PAIRS[0]), *(list(p.values()) for p in PAIRS)]):
            sheet.write_row(number, 0, row)
    assert imported("pairs.xlsx")["judgements"] == {"preference": 3}
    prefdesk("export", "étude pairs.xlsx", "-o", "out.xlsx")
    assert imported("out.xlsx")["tasks"] == 3


def check_hdf5() -> None:
    import h5py
    import numpy

    with h5py.File("reach.hdf5", "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, data=numpy.eye(5), compression="gzip")
    assert imported("reach.hdf5")["trajectories"] == 1


def check_media() -> None:
    import av
    from PIL import Image

    picture = Image.new("RGB", (64, 64), "teal")
    clips = {"a.mp4": "libx264", "b.webm": "libvpx-vp9"}
    for name, codec in clips.items():
        with av.open(name, "w") as clip:
            stream: Any = clip.add_stream(codec, 10, width=64, height=64, pix_fmt="yuv420p")
            for frame in [*(av.VideoFrame.from_image(picture) for _ in range(5)), None]:  # type: ignore[no-untyped-call]
                clip.mux(stream.encode(frame))
        with av.open(name) as clip:
            assert len(list(clip.decode(video=0))) == 5
    images = ("a.png", "b.jpg", "c.webp")
    for name in images:
        picture.save(name)
    lines = [
        {"prompt": kind, "trajectories": [{kind: name} for name in names]}
        for kind, names in (("video", clips), ("image", images))
    ]
    Path("media.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert imported("media.jsonl")["trajectories"] == 5


def check_window() -> None:
    from PySide6.QtCore import QPluginLoader, Qt, QTimer
    from PySide6.QtGui import QImageReader
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    from prefdesk_app.main import main
    from prefdesk_app.shell.application import prepare

    def press() -> None:
        if shown := [window for window in app.topLevelWindows() if window.isExposed()]:
            timer.stop()
            QTest.qWait(1000)
            QTest.keyClick(shown[0], Qt.Key.Key_2)
            QTest.qWait(1000)
            app.exit()

    import_all("prefdesk_app")
    app, timer = QApplication([]), QTimer(interval=100)
    prepare(app)
    timer.timeout.connect(press)
    timer.start()
    main(["demo", "sample", "--annotator", "smoke"], standalone_mode=False)
    assert stats("sample")["judges"].get("smoke") == 1
    assert not app.windowIcon().pixmap(32).isNull(), "the SVG icon is not drawn"
    formats = {bytes(name.data()) for name in QImageReader.supportedImageFormats()}
    assert formats >= {b"gif", b"jpeg", b"png", b"svg", b"webp"}
    plugins = [p for p in Path(sys.prefix).glob("**/PySide6/**/plugins/*/*") if "gtk" not in p.name]
    assert plugins
    for loader in map(QPluginLoader, map(str, plugins)):
        assert loader.load(), loader.errorString()


def check_viewers() -> None:
    """A formula, both kinds of preview and a waveform, each of which needs a library of its own."""
    import wave

    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    from prefdesk_app.shell.window import MainWindow

    def wait_for(what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, f"{what} is not shown"
            QTest.qWait(20)
            time.sleep(0.02)  # which lets the window's other threads run

    def sides_of(name: str, prompt: str, *trajectories: dict[str, str]) -> Any:
        Path(name).write_text(json.dumps({"prompt": prompt, "trajectories": trajectories}))
        imported(name)
        assert window.open_project(Path(f"étude {name}")) and window.workspace
        return window.workspace.label.stage.sides

    def is_previewed(side: Any) -> bool:
        return any(each.image is not None for each in side.view.previews.drawn.values())

    assert QApplication.instance() or QApplication([])
    window = MainWindow("smoke")
    window.show()
    svg = '<svg xmlns="http://www.w3.org/2000/svg"><circle cx="9" cy="9" r="9"/></svg>'
    texts = (f"$\\frac12$\n```{code}\n```" for code in (f"svg\n{svg}", "html\n<h1>Half</h1>"))
    sides = sides_of("text.jsonl", "Draw a half", *({"text": text} for text in texts))
    wait_for("a formula", lambda: all(side.view.typesetter.formulas.placed for side in sides))
    wait_for("a preview", lambda: all(map(is_previewed, sides)))
    for half in (20, 30):
        with wave.open(f"{half}.wav", "wb") as file:
            file.setparams((1, 1, 8000, 0, "NONE", ""))
            file.writeframes((b"\x40" * half + b"\xc0" * half) * 200)
    sides = sides_of("sound.jsonl", "Hum", {"audio": "20.wav"}, {"audio": "30.wav"})
    timelines = [side.viewer.timeline for side in sides]
    wait_for("a waveform", lambda: all(t.waveform and t.waveform.is_complete for t in timelines))
    assert all(abs(timeline.waveform.peak - 0.5) < 0.1 for timeline in timelines)
    assert import_module("miniaudio").lib_version()
    window.close()


def check_venv() -> None:
    """A training environment starts as this one does."""
    run(sys.executable, "-I", "-m", "venv", "training é")
    python = Path("training é", "Scripts/python.exe" if os.name == "nt" else "bin/python")
    assert "pip" in run(python, "-I", "-m", "pip", "list", "--disable-pip-version-check")
    count = "import ssl; print(ssl.create_default_context().cert_store_stats()['x509'])"
    assert int(run(python, "-I", "-c", count)) > 5
    if os.name != "nt":  # where the system's store always counts too
        one = ssl.create_default_context().get_ca_certs(binary_form=True)[0]
        Path("one.pem").write_text(ssl.DER_cert_to_PEM_cert(one))
        assert int(run(python, "-I", "-c", count, SSL_CERT_FILE="one.pem")) == 1


CHECKS = {name[6:]: check for name, check in globals().items() if name.startswith("check_")}


def main() -> None:
    names = sys.argv[2:] or list(CHECKS)
    if len(sys.argv) < 2 or not CHECKS.keys() >= set(names):
        sys.exit(f"{__doc__}\nThe checks: {', '.join(CHECKS)}")
    sys.argv[1] = str(Path(sys.argv[1]).absolute())
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        os.environ.pop(variable, None)
    failed = []
    os.chdir(work := tempfile.mkdtemp())
    os.environ |= {"PREFDESK_HOME": work, "PREFDESK_SITE": os.devnull, "HF_HUB_OFFLINE": "1"}
    for name in names:
        try:
            CHECKS[name]()
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"{name}: {'FAILED' if name in failed else 'passed'}", flush=True)
    os.chdir(Path(work).parent)
    shutil.rmtree(work, ignore_errors=True)  # Windows keeps the project that is still open
    # The window may have left threads and handlers, which must not decide the status.
    os._exit(1 if failed else 0)


if __name__ == "__main__":
    main()
