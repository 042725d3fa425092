"""Installs or upgrades Prefdesk, with no need of root. Projects and settings are never touched."""

import argparse
import ctypes
import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parents[1]
HOME = "lib/prefdesk"
CONTENTS = "share/contents.json"
COMMAND = "bin/prefdesk"
ENTRY = "share/applications/prefdesk.desktop"
ICON = "share/icons/hicolor/scalable/apps/prefdesk.svg"
INSTALLERS = {"apt-get": "install", "dnf": "install", "pacman": "-S"}


def contents(home: Path) -> Any:
    return json.loads((home / CONTENTS).read_text(encoding="utf-8"))


def own_files(prefix: Path) -> list[Path]:
    """What an earlier run put there, with the list of it last."""
    home = prefix / HOME
    if not (home / CONTENTS).exists():
        return []
    files = [home / name for name in contents(home)["files"] if name != CONTENTS]
    # Another installer may have put its own there since.
    if (prefix / COMMAND).resolve() == (home / COMMAND).resolve():
        files.append(prefix / COMMAND)
    return [*files, prefix / ENTRY, prefix / ICON, home / CONTENTS]


def remove(prefix: Path) -> None:
    home, files = prefix / HOME, own_files(prefix)
    folders = {folder for path in files for folder in path.parents if folder.is_relative_to(home)}
    for path in files:
        path.unlink(missing_ok=True)
    for folder in sorted(folders, reverse=True):
        # A Python that trains may have added bytecode of its own.
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        with suppress(OSError):  # it holds something that is not ours
            folder.rmdir()


def install(prefix: Path) -> None:
    home, names = prefix / HOME, contents(HERE)["files"]
    if home.resolve() == HERE:
        sys.exit(f"This is the copy in {home}. To upgrade it, run a newer archive's `install`.")
    wanted = [*(prefix / name for name in (COMMAND, ENTRY, ICON)), *(home / name for name in names)]
    ours = set(own_files(prefix))
    for path in wanted:
        if os.path.lexists(path) and path not in ours and path.suffix != ".pyc":
            sys.exit(f"{path} is in the way, and is not ours. Move it, or give another --prefix.")
    remove(prefix)
    for folder in {path.parent for path in wanted}:
        folder.mkdir(parents=True, exist_ok=True)
    # The list goes first, so that a copy that is cut short can be removed or done again.
    for name in sorted(names, key=lambda name: name != CONTENTS):
        shutil.copy(HERE / name, home / name, follow_symlinks=False)
    (prefix / COMMAND).symlink_to(home / COMMAND)
    shutil.copy(HERE / ICON, prefix / ICON)
    entry = (HERE / ENTRY).read_text(encoding="utf-8")
    entry = entry.replace("Exec=prefdesk", f"Exec={quoted_for_menu(home / COMMAND)}")
    (prefix / ENTRY).write_text(entry, encoding="utf-8", errors="surrogateescape")


def quoted_for_menu(path: Path) -> str:
    """A desktop file's Exec is unescaped twice: as a string, and then as a command."""
    word = re.sub(r'(["`$\\])', r"\\\1", str(path))
    return '"' + word.replace("\\", "\\\\").replace("%", "%%") + '"'


def advice_on_libraries() -> str | None:
    missing = {}
    for library, packages in contents(HERE)["libraries"].items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing[library] = packages
    if not any(Path("/usr/share/fonts").rglob("*.[ot]t[fc]")):
        missing["a font"] = contents(HERE)["font"]
    if not missing:
        return None
    advice = f"The window needs these, which this system lacks: {', '.join(missing)}."
    for column, (installer, verb) in enumerate(INSTALLERS.items()):
        if shutil.which(installer):
            names = " ".join(sorted({packages[column].split()[0] for packages in missing.values()}))
            return f"{advice}\nAn administrator can run:\n\n    {installer} {verb} {names}\n"
    return advice


def main() -> None:
    is_installed = HERE.match(HOME)
    default = HERE.parents[1] if is_installed else Path("~/.local")
    parser = argparse.ArgumentParser(prog="install", description=__doc__)
    parser.add_argument("--prefix", type=Path, default=default, help="default: %(default)s")
    parser.add_argument("--uninstall", action="store_true", help="remove it instead")
    arguments = parser.parse_args()
    prefix = arguments.prefix.expanduser().resolve()
    if arguments.uninstall:
        if not own_files(prefix):
            sys.exit(f"Prefdesk is not installed in {prefix}.")
        remove(prefix)
        print(f"Removed Prefdesk from {prefix}.")
        return
    install(prefix)
    is_on_path = str(prefix / "bin") in os.get_exec_path()
    command = "prefdesk" if is_on_path else shlex.quote(str(prefix / COMMAND))
    print(f"Installed. To start it: {command}")
    print(f"To remove it: {shlex.quote(str(prefix / HOME / 'install'))} --uninstall")
    if advice := advice_on_libraries():
        print(advice, file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except PermissionError as error:
        sys.exit(f"You may not write {error.filename}. Use another --prefix, or run this as root.")
    except OSError as error:
        sys.exit(f"Could not finish: {error}")
