"""The same keys on every layout: in a real X window, and by the codes of other systems."""

import shutil
import subprocess
import sys
from functools import partial

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence

from prefdesk_app.keyboard.actions import rebind
from prefdesk_app.keyboard.layouts import meant_key, us_key
from support.data import pair
from support.programs import UNGUARDED, until, x_server

NONE, SHIFT, CTRL = (
    Qt.KeyboardModifier.NoModifier,
    Qt.KeyboardModifier.ShiftModifier,
    Qt.KeyboardModifier.ControlModifier,
)
# X11's key codes, by what a US keyboard has there. xdotool takes a number above 9 for one.
X11 = {"1": 10, "2": 11, "3": 12, "4": 13, "5": 14, "6": 15, "-": 20, "Q": 24, "Y": 29, "[": 34}
X11 |= {
    "S": 39,
    "Z": 52,
    "X": 53,
    "N": 57,
    "M": 58,
    "A": 38,
    "D": 40,
    "U": 30,
    "B": 56,
    ",": 59,
    "/": 61,
}


def pressed(character, scan_code, held=NONE, virtual_key=0):
    key = ord(character.upper())
    return QKeyEvent(QEvent.Type.KeyPress, key, held, scan_code, virtual_key, 0, character)


@pytest.mark.parametrize(
    ("key", "windows", "mac"),
    [("1", 0x02, 0x12), ("5", 0x06, 0x17), ("6", 0x07, 0x16), ("Q", 0x10, 0x0C), ("[", 0x1A, 0x21),
     ("S", 0x1F, 0x01), ("X", 0x2D, 0x07), ("N", 0x31, 0x2D), (",", 0x33, 0x2B), ("/", 0x35, 0x2C)],
)  # fmt: skip
def test_each_system_numbers_the_keys_its_own_way(key, windows, mac):
    assert us_key(pressed("ж", X11[key]), "linux") == key
    assert us_key(pressed("ж", windows), "win32") == key
    assert us_key(pressed("ж", 0, virtual_key=mac), "darwin") == key


@pytest.mark.skipif(sys.platform != "linux", reason="it uses X11's key codes")
def test_what_a_key_stands_for(open_window):
    actions = open_window().commands

    def meant(character, position, held=NONE):
        return QKeySequence(meant_key(pressed(character, X11[position], held), actions)).toString()

    assert [meant("&", "1"), meant("é", "2"), meant("-", "6"), meant(")", "-")] == list("126-")
    assert [meant("a", "Q"), meant(",", "M"), meant("1", "1", SHIFT)] == list("A,1")
    assert [meant("&", "1", CTRL), meant("-", "6", CTRL)] == ["Ctrl+1", "Ctrl+-"]
    assert [meant("ч", "X"), meant("Ч", "X", SHIFT), meant("Б", ",", SHIFT)] == [
        "X",
        "Shift+X",
        "<",
    ]
    assert [meant("z", "Y"), meant("ü", "["), meant("ö", "X"), meant("!", "1", SHIFT)] == list(
        "Z[Ö!"
    )
    selecting = [meant("ф", "A", CTRL), meant("в", "D", CTRL), meant("г", "U", CTRL)]
    assert selecting == ["Ctrl+A", "Ctrl+D", "Ctrl+U"]
    assert meant(";", "Q") == "Q"  # Greek, for which no action may take the semicolon
    rebind(actions, "tie", "&")
    assert meant("&", "1") == "&"


def test_french_digits_and_russian_letters_in_a_real_window(project):
    if not shutil.which("setxkbmap"):
        pytest.skip("setxkbmap is not installed")
    rubric = {"rubric": "r", "criteria": [{"id": "ok", "text": "OK?"}]}
    project.add([rubric, *(pair(f"Q{n}") for n in range(12))])
    project.settings(rubrics=["r"])
    command = [*UNGUARDED, "open", project.folder, "--annotator", "ann"]

    def stored_judgements():
        fields = ("choice", "strength", "value", "note")
        return [(j["kind"], *(j[f] for f in fields if f in j)) for j in project.judgements()]

    with x_server() as display, subprocess.Popen(command, env=display) as process:
        run = partial(subprocess.run, env=display, capture_output=True, text=True)

        def press(*keys):
            run(["xdotool", "key", *(str(X11.get(key, key)) for key in keys)], check=True)

        try:
            focus = ["xdotool", "getwindowfocus", "getwindowname"]
            until(lambda: "Prefdesk" in run(focus).stdout)
            run(["setxkbmap", "fr"], check=True)
            press(*"1234N2", "Escape", "5")
            until(lambda: len(stored_judgements()) == 5)
            run(["setxkbmap", "ru"], check=True)
            press("3", f"ctrl+{X11['Z']}", *"QYN", "Escape", *"NX", "Escape")
            press(f"ctrl+{X11['A']}", "alt+Right", "alt+shift+Right", *"BXS")
            until(lambda: ("skip",) in stored_judgements())
        finally:
            process.kill()
    assert stored_judgements() == [
        ("preference", "a", 2),
        ("preference", "a", 1),
        ("preference", "tie"),
        ("preference", "b", 1),
        ("preference", "b", 2, "é"),
        ("preference", "both_bad", "ч"),
        ("grade", 1),
        ("grade", 0),
        ("mark",),
        ("skip",),
    ]
    assert [j["region"]["span"] for j in project.judgements() if j["kind"] == "mark"] == [[0, 2]]
