"""The one table of actions. It feeds the menus, the keys and the `?` dialog."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.labeling.answers import ANSWERS, Mode
from prefdesk.system.settings import load_settings, update_settings
from prefdesk_app.keyboard.selection_moves import SELECTION_MOVES


@dataclass(frozen=True)
class ActionSpec:
    """What a `QAction` is built from. Its `name` is the key of its handler."""

    name: str
    text: str
    key: str = ""
    checked: bool | None = None  # how a switch starts; None for an action that is not one
    repeats: bool = False  # while its key is held
    modes: tuple[Mode, ...] = ("single", "pair", "ranking")  # those of others may share its key
    overrides: str = ""  # an action that may share its key, and is off while this one is on


def _answers(**keys: str) -> list[ActionSpec]:
    return [ActionSpec(n, ANSWERS[n].words, key, modes=ANSWERS[n].modes) for n, key in keys.items()]


def _selection_moves(*, extend: bool) -> list[ActionSpec]:
    overridden = {"Right": "forward", "Left": "back", "Down": "scroll_down", "Up": "scroll_up"}
    overridden |= {"Alt+Up": "run_sooner", "Alt+Down": "run_later"}
    return [
        ActionSpec(name, move.text, move.key, repeats=True, overrides=overridden.get(move.key, ""))
        for name, move in SELECTION_MOVES.items()
        if move.extends == extend
    ]


# Menus, as groups of actions with a line between the groups.
MENUS: dict[str, list[list[ActionSpec]]] = {
    "&File": [
        [
            ActionSpec("new", "New project…", "Ctrl+N"),
            ActionSpec("open", "Open project…", "Ctrl+O"),
            ActionSpec("join", "Join a team…"),
            ActionSpec("sample", "Open the sample"),
        ],
        [
            ActionSpec("import", "Import…", "Ctrl+I"),
            ActionSpec("import_folder", "Import a folder…"),
            ActionSpec("import_hub", "Import from Hugging Face…"),
            ActionSpec("export", "Export…", "Ctrl+E"),
            ActionSpec("report", "Write a report…"),
        ],
        [
            ActionSpec("settings", "Project settings…", "Ctrl+,"),
            ActionSpec("annotator", "Change annotator…"),
            ActionSpec("backups", "Backups…"),
        ],
        [ActionSpec("close", "Close project", "Ctrl+W"), ActionSpec("quit", "Quit", "Ctrl+Q")],
    ],
    "Tea&m": [
        [ActionSpec("team", "People and shares…")],
        [
            ActionSpec("share", "Shared folder…"),
            ActionSpec("sync", "Sync now", "Ctrl+Shift+S"),
            ActionSpec("save_bundle", "Save a bundle…"),
            ActionSpec("open_bundle", "Take a bundle…"),
        ],
    ],
    "&Label": [
        _answers(a_much_better="1", a_better="2", tie="3", b_better="4", b_much_better="5"),
        _answers(both_bad="X", thumb_up="1", thumb_down="2", save="Return", skip="S"),
        [
            ActionSpec("undo", "Undo", "Ctrl+Z"),
            ActionSpec("back", "Previous item", "Left"),
            ActionSpec("forward", "Next item", "Right"),
        ],
        [
            ActionSpec("note", "Write a note", "N"),
            ActionSpec("grade", "Grade by the rubric", "Q"),
            ActionSpec("questions", "Answer the questions", "Ctrl+J"),
            ActionSpec("criterion", "Add a criterion…", "Ctrl+K"),
            ActionSpec("write_rubric", "Write a rubric for this task", "Ctrl+Shift+K"),
            ActionSpec("next_rubric", "Write the next rubric"),
            ActionSpec("correct", "Correct the reply…", "E"),
            ActionSpec("flag", "Flag or ask about it…", "Ctrl+Shift+F"),
            ActionSpec("guidelines", "Guidelines", "F1"),
            ActionSpec("practice", "Practice round"),
        ],
    ],
    "Ra&nk": [
        [
            ActionSpec(f"rank_{n}", f"Give it place {n}", str(n), modes=("ranking",))
            for n in range(1, MAX_SIDES + 1)
        ]
    ],
    "&Select": [
        [
            ActionSpec("widen", "Select more", "Ctrl+A"),
            ActionSpec("draw_box", "Draw a box", "Ctrl+D"),
            ActionSpec("swap_ends", "Move the other end", "Ctrl+U"),
        ],
        _selection_moves(extend=False),
        _selection_moves(extend=True),
    ],
    "&Region": [
        [
            ActionSpec("good", "Mark as good", "G"),
            ActionSpec("bad", "Mark as bad", "B"),
            ActionSpec("link", "Better than another", "C"),
            ActionSpec("no_faults", "No faults here", "V"),
        ],
        [
            ActionSpec("tag", "Tag and note…", "T"),
            ActionSpec("move", "Move it to the selection", "M"),
            ActionSpec("delete", "Delete it", "Del"),
            ActionSpec("next_region", "Next region", "Ctrl+Right"),
            ActionSpec("previous_region", "Previous region", "Ctrl+Left"),
        ],
        [
            ActionSpec("next_step", "Select the next step", "J", repeats=True),
            ActionSpec("previous_step", "Select the step before", "K", repeats=True),
            ActionSpec("range_in", "Start a time range", "I"),
            ActionSpec("range_out", "End a time range", "O"),
        ],
        [
            ActionSpec("brush", "Brush, not boxes", "P", checked=False),
            ActionSpec("brush_larger", "Larger brush", "]", repeats=True),
            ActionSpec("brush_smaller", "Smaller brush", "[", repeats=True),
        ],
    ],
    "&View": [
        [
            ActionSpec("side", "Go to the next side", "W"),
            ActionSpec("flip", "Flip sides in place", "F"),
            ActionSpec("panel", "Side panel", "Ctrl+B", checked=True),
        ],
        [
            ActionSpec("raw", "Raw text", "R", checked=False),
            ActionSpec("diff", "Underline differences", "D", checked=False),
            ActionSpec("compare_code", "Compare code…", "Ctrl+Shift+D"),
            ActionSpec("preview", "Enlarge a preview…", "Ctrl+Shift+V"),
            ActionSpec("unfold", "Unfold everything", "U", checked=False),
            ActionSpec("screens", "Screenshots", "Ctrl+G", checked=True),
            ActionSpec("linked", "Scroll sides together", "L", checked=True),
        ],
        [
            ActionSpec("larger", "Larger text", "Ctrl+="),
            ActionSpec("smaller", "Smaller text", "Ctrl+-"),
            ActionSpec("zoom_in", "Zoom in", "=", repeats=True),
            ActionSpec("zoom_out", "Zoom out", "-", repeats=True),
            ActionSpec("zoom_fit", "Fit the picture", "0"),
        ],
    ],
    "R&ead": [
        [
            ActionSpec("outline", "Outline of the side…", "H"),
            ActionSpec("turns", "Turns of the prompt…", "Y"),
        ],
        [
            ActionSpec("find", "Find…", "Ctrl+F"),
            ActionSpec("find_next", "Find next", "F3", repeats=True),
            ActionSpec("find_previous", "Find previous", "Shift+F3", repeats=True),
        ],
        [
            ActionSpec("scroll_down", "Scroll down", "Down", repeats=True),
            ActionSpec("scroll_up", "Scroll up", "Up", repeats=True),
            ActionSpec("page_down", "Page down", "PgDown", repeats=True),
            ActionSpec("page_up", "Page up", "PgUp", repeats=True),
            ActionSpec("to_start", "To the start", "Home"),
            ActionSpec("to_end", "To the end", "End"),
            ActionSpec("scroll_right", "Scroll right", "Ctrl+Shift+Right", repeats=True),
            ActionSpec("scroll_left", "Scroll left", "Ctrl+Shift+Left", repeats=True),
            ActionSpec("evidence_down", "Evidence down", "Shift+PgDown", repeats=True),
            ActionSpec("evidence_up", "Evidence up", "Shift+PgUp", repeats=True),
        ],
        [
            ActionSpec("prompt", "Room for the prompt", "Z", checked=False),
            ActionSpec("prompt_taller", "Taller prompt", "Ctrl+Shift+Down", repeats=True),
            ActionSpec("prompt_shorter", "Shorter prompt", "Ctrl+Shift+Up", repeats=True),
            ActionSpec("prompt_reset", "Reset the prompt's height", "Ctrl+Shift+Home"),
        ],
    ],
    "&Clip": [
        [
            ActionSpec("play", "Play or pause", "Space"),
            ActionSpec("play_range", "Play the range", "Shift+Space"),
            ActionSpec("next_frame", "Next frame or screen", ".", repeats=True),
            ActionSpec("previous_frame", "Previous frame or screen", ",", repeats=True),
        ],
        [
            ActionSpec("faster", "Faster", ">"),
            ActionSpec("slower", "Slower", "<"),
            ActionSpec("loop", "Loop", "Ctrl+L", checked=True),
        ],
        [
            ActionSpec("mute", "Mute or unmute", "Ctrl+M"),
            ActionSpec("louder", "Louder", "Ctrl+Up", repeats=True),
            ActionSpec("quieter", "Quieter", "Ctrl+Down", repeats=True),
            ActionSpec("prompt_recording", "Hear the prompt", "A"),
            ActionSpec("next_recording", "Next recording", "Ctrl+."),
        ],
    ],
    "&Go": [
        [
            ActionSpec("label_page", "Label page", "Ctrl+1"),
            ActionSpec("browse_page", "Browse page", "Ctrl+2"),
            ActionSpec("rubrics_page", "Rubrics page", "Ctrl+3"),
            ActionSpec("quality_page", "Quality page", "Ctrl+4"),
            ActionSpec("rewards_page", "Rewards page", "Ctrl+5"),
            ActionSpec("runs_page", "Runs page", "Ctrl+6"),
            ActionSpec("study_page", "Study page", "Ctrl+7"),
            ActionSpec("my_work_page", "My work page", "Ctrl+8"),
        ],
    ],
    "R&un": [
        [
            ActionSpec("new_run", "New run…", "Ctrl+R"),
            ActionSpec("runs_table", "Table of runs", "Ctrl+T"),
            ActionSpec("pause_run", "Pause", "Ctrl+P"),
            ActionSpec("resume_run", "Resume", "Ctrl+Shift+P"),
            ActionSpec("stop_run", "Stop"),
            ActionSpec("run_sooner", "Sooner in the queue", "Alt+Up"),
            ActionSpec("run_later", "Later in the queue", "Alt+Down"),
        ],
        [
            ActionSpec("evaluate_runs", "Evaluate…"),
            ActionSpec("change_run", "Change settings…"),
            ActionSpec("fork_run", "Fork…"),
            ActionSpec("retrain_run", "Retrain reward, and go on"),
        ],
        [
            ActionSpec("clone_run", "Clone…"),
            ActionSpec("rename_run", "Rename…", "F2"),
            ActionSpec("note_run", "Note…"),
            ActionSpec("share_run", "Sharing…"),
            ActionSpec("delete_run", "Delete…"),
            ActionSpec("deleted_runs", "Deleted runs…"),
            ActionSpec("slurm_profiles", "Slurm profiles…"),
        ],
        [
            ActionSpec("export_results", "Export results as CSV…"),
            ActionSpec("export_plots", "Export plots as PNG…"),
            ActionSpec("export_csv", "Export curves as CSV…"),
            ActionSpec("export_events", "Export for TensorBoard…"),
        ],
    ],
    "&Help": [[ActionSpec("keys", "All keys", "?")], [ActionSpec("about", "About Prefdesk")]],
}
ACTIONS = {action.name: action for groups in MENUS.values() for group in groups for action in group}
_FOR_LEADS = {
    *("import", "import_folder", "import_hub", "export", "settings", "backups", "team"),
    *("quality_page", "rewards_page", "runs_page", "study_page", "report"),
    *(action.name for group in MENUS["R&un"] for action in group),
}
_MAC_ROLES = {"quit": QAction.MenuRole.QuitRole, "about": QAction.MenuRole.AboutRole}
# Keys that also work for an action with the first one.
_ALTERNATE_KEYS = {"Return": ["Enter"], "Del": ["Backspace"], "=": ["+"], "Ctrl+=": ["Ctrl++"]}

Actions = dict[str, QAction]
Handlers = dict[str, Callable[[], object]]


def build_actions(window: QMainWindow) -> Actions:
    """Each starts disabled, until whoever answers it says otherwise."""
    actions = {}
    for title, groups in MENUS.items():
        menu = QMenu(title, window)
        window.menuBar().addMenu(menu)
        for group in groups:
            menu.addSeparator()
            for entry in group:
                action = actions[entry.name] = QAction(entry.text, window)
                # Left to guess from its words, macOS takes "Project settings" for its own menu.
                action.setMenuRole(_MAC_ROLES.get(entry.name, QAction.MenuRole.NoRole))
                action.setCheckable(entry.checked is not None)
                action.setChecked(bool(entry.checked))
                action.setEnabled(False)
                menu.addAction(action)
    return actions


def apply_annotator_mode(window: QMainWindow, actions: Actions, *, annotator_mode: bool) -> None:
    """What an annotator can never do leaves the menus and the `?` dialog."""
    for name in _FOR_LEADS:
        actions[name].setVisible(not annotator_mode)
    actions["browse_page"].setText(
        "History page" if annotator_mode else ACTIONS["browse_page"].text
    )
    for menu, groups in zip(window.menuBar().actions(), MENUS.values(), strict=True):
        menu.setVisible(any(actions[entry.name].isVisible() for group in groups for entry in group))


def bind_keys(actions: Actions) -> None:
    """A key that the user chose wins over an action that has it by default."""
    own = {name: _normalized(key) for name, key in _user_keys().items() if name in ACTIONS}
    holders = defaultdict(list)
    for name, entry in ACTIONS.items():
        holders[own.get(name, entry.key)].append(name)

    def rivals(name: str, key: str) -> set[str]:
        return {other for other in holders[key] if _conflict(name, other)}

    for name, entry in ACTIONS.items():
        is_taken = bool(entry.key) and not rivals(name, entry.key).isdisjoint(own)
        key = own.get(name, "" if is_taken else entry.key)
        alternates = (
            [f"Shift+{key}"] if re.fullmatch("[A-Z]", key) else _ALTERNATE_KEYS.get(key, [])
        )
        free = [each for each in alternates if not rivals(name, each)]
        actions[name].setShortcuts([QKeySequence(each) for each in (key, *free)])


def rebind(actions: Actions, name: str, key: str) -> list[str]:
    """Gives the actions that lost the key. An empty key leaves the action without one."""
    losers = [
        n
        for n in ACTIONS
        if key and _conflict(name, n) and actions[n].shortcut() == QKeySequence(key)
    ]
    update_settings(keys=_user_keys() | dict.fromkeys(losers, "") | {name: key})
    bind_keys(actions)
    return losers


def without_overridden(handlers: Handlers) -> Handlers:
    overridden = {ACTIONS[name].overrides for name in handlers}
    return {name: handler for name, handler in handlers.items() if name not in overridden}


def shortcut_text(action: QAction) -> str:
    key = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    return "Enter" if key == "Return" else key


def _user_keys() -> dict[str, str]:
    return load_settings(forgiving=True).keys


def _normalized(key: str) -> str:
    return QKeySequence(key).toString()


def _conflict(name: str, other: str) -> bool:
    """Whether two actions can be enabled at once, and so need different keys."""
    one, two = ACTIONS[name], ACTIONS[other]
    are_apart = other in (name, one.overrides) or two.overrides == name
    return not (are_apart or set(one.modes).isdisjoint(two.modes))
