"""The Windows installer."""

import io
import os
import zipfile
from pathlib import Path

from bootstrap import say

from bundling import bundle
from bundling.basics import Job, files_in, program, project, run, ship, write


def build(job: Job) -> Path:
    makensis = program("makensis", rf"{os.environ.get('PROGRAMFILES(X86)')}\NSIS")
    home = job.work / "files"
    bundle.assemble(job, home)
    write(home / "bin" / "prefdesk.exe", _console_command(home / "python" / job.target.stdlib))
    bundle.write_icon(home / "prefdesk.ico")
    ship("path_entry.py", home / "python" / "path_entry.py")
    ship("installer.nsi", job.work / "installer.nsi")
    write(job.work / "removals.nsh", removals(home))
    say("Compressing")
    installer = job.work / f"prefdesk-{project('version')}-windows-x64.exe"
    values = {
        "VERSION": project("version"),
        "OUTPUT": installer.name,
        "KILOBYTES": sum(path.stat().st_size for path in files_in(home)) // 1024,
        "FAST": int(job.fast),
    }
    defines = [f"-D{name}={value}" for name, value in values.items()]
    run(makensis, "-V2", "-WX", "-INPUTCHARSET", "UTF8", *defines, job.work / "installer.nsi")
    return installer


def _console_command(stdlib: Path) -> bytes:
    """The launcher that pip makes, but relative. A batch file would mangle `&` and `%`."""
    (wheel,) = stdlib.glob("ensurepip/_bundled/pip-*.whl")
    with zipfile.ZipFile(wheel) as pip:
        launcher = pip.read("pip/_vendor/distlib/t64.exe")
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.write(stdlib / "site-packages" / "prefdesk_app" / "__main__.py", "__main__.py")
    return launcher + rb"#!<launcher_dir>\..\python\python.exe -I" + b"\n" + script.getvalue()


def removals(home: Path) -> str:
    """Each file by name, and each folder only if it is empty: a project may lie among them."""
    lines = []
    for path in sorted(home.rglob("*"), reverse=True):
        name = "\\".join(path.relative_to(home).parts).replace("$", "$$")
        if path.name == "__pycache__":  # a Python that trains may have added to it
            lines.append(f'RMDir /r "$INSTDIR\\{name}"\n')
        elif path.parent.name != "__pycache__":
            lines.append(f'{"RMDir" if path.is_dir() else "Delete"} "$INSTDIR\\{name}"\n')
    return "".join(lines)
