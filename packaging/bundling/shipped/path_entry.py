"""Adds a folder to Windows' PATH, or takes it out: `add|remove AllUsers|CurrentUser FOLDER`.

The installer cannot do this itself: NSIS cuts a value off at 1,024 characters.
"""

import ntpath
import sys


def changed(path: str, folder: str, add: bool) -> str:
    entries = path.split(";") if path else []
    others = [entry for entry in entries if _plain(entry) != _plain(folder)]
    return ";".join([*others, folder] if add else others)


def _plain(folder: str) -> str:
    return ntpath.normcase(folder).rstrip("\\")


if sys.platform == "win32" and __name__ == "__main__":
    import winreg

    action, scope, folder = sys.argv[1:]
    hive, name = {
        "AllUsers": (
            winreg.HKEY_LOCAL_MACHINE,
            r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment",
        ),
        "CurrentUser": (winreg.HKEY_CURRENT_USER, "Environment"),
    }[scope]
    with winreg.CreateKeyEx(hive, name, 0, winreg.KEY_READ | winreg.KEY_WRITE) as key:
        try:
            path, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            path, kind = "", winreg.REG_EXPAND_SZ
        winreg.SetValueEx(key, "Path", 0, kind, changed(path, folder, action == "add"))
