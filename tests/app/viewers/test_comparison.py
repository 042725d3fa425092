import json

from hypothesis import given, settings
from hypothesis import strategies as st

from prefdesk.domain.steps import Part, Step
from prefdesk_app.viewers.comparison.alignment import align, changed_words
from prefdesk_app.viewers.comparison.dialog import ComparisonDialog
from prefdesk_app.viewers.comparison.rows import change_starts, compare
from support.forms import shown


def compared(left, right):
    sides = [
        [Step("assistant", (side if isinstance(side, Part) else Part("text", side),))]
        for side in (left, right)
    ]
    return compare(*sides, lambda *_: None)


def texts(rows, *kinds):
    return [
        (row.left and row.left.text, row.right and row.right.text)
        for row in rows
        if row.kind in kinds
    ]


def fenced(code, info="python"):
    return f"```{info}\n{code}\n```\n"


lines = st.lists(
    st.sampled_from(["", "}", "a = 1", "  a = 1", "a = 2", "f(a)", "b", "c"]), max_size=25
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(lines, lines)
def test_every_line_is_shown_once_and_in_order(left, right):
    pairs = align(left, right)
    assert [i for i, _ in pairs if i is not None] == list(range(len(left)))
    assert [j for _, j in pairs if j is not None] == list(range(len(right)))
    assert align(left, left) == [(n, n) for n in range(len(left))]


def test_a_changed_line_stands_opposite_the_one_most_like_it():
    rows = compared(
        fenced("def area(r):\n    return 3 * r * r\nprint(area(2))\ndone()"),
        fenced("def area(r):\n    import math\n    return math.pi * r * r\n  print(area(2))"),
    )
    assert [row.kind for row in rows] == ["heading", "same", "right", "changed", "changed", "left"]
    left, right = texts(rows, "changed")[0]
    ours, theirs = changed_words(left, right)
    assert [left[slice(*span)] for span in ours] == ["3"]
    assert [right[slice(*span)] for span in theirs] == ["math.pi"]


def test_blocks_are_paired_by_name_then_language_and_likeness():
    left = (
        f"**src/a.py**\n{fenced('x = 1')}\nAnd in `b.py`:\n{fenced('x = 2')}"
        f"{fenced('make all', 'bash')}{fenced('total = sum(prices)')}{fenced('import os')}"
    )
    right = (
        f"{fenced('import os, sys', 'py')}{fenced('x = 1', 'python title=b.py')}"
        f"{fenced('# a.py' + chr(10) + 'x = 2')}{fenced('total = max(prices)')}"
        f"{fenced('SELECT 1', 'sql')}"
    )
    assert texts(compared(left, right), "changed", "left", "right", "same") == [
        (None, "# a.py"),
        ("x = 1", "x = 2"),
        ("x = 2", "x = 1"),
        ("make all", None),
        ("total = sum(prices)", "total = max(prices)"),
        ("import os", "import os, sys"),
        (None, "SELECT 1"),
    ]


def test_patches_are_compared_by_file_whether_fenced_or_not():
    def patch(name, new):
        return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-old {name}\n+{new}\n"

    rows = compared(
        "Here:\n" + fenced((patch("one.c", "same") + patch("two.c", "left")).strip(), "diff"),
        f"diff --git a/two.c b/two.c\n{patch('two.c', 'right')}{patch('one.c', 'same')}"
        "\nThat is all.",
    )
    assert [left.split(" · ")[0] for left, _ in texts(rows, "heading")] == ["one.c", "two.c"]
    assert texts(rows, "changed", "left", "right") == [("+left", "+right")]


def test_bare_code_and_files_in_tool_calls_count_and_thinking_does_not():
    call = Part(
        "tool_call", json.dumps({"path": "a.py", "content": "x = 1\ny = 2\n"}), name="write"
    )
    rows = compared(call, f"<think>{fenced('draft')}</think>\nx = 1\ny = 3")
    assert texts(rows, "changed", "left", "right") == [("y = 2", "y = 3")]


def test_long_files_and_long_lines_lose_no_change():
    for code in ([f"line({n})" for n in range(5000)], ["{", "}", ""] * 1500 + ["end"]):
        other = [*code[:3000], "new", *code[3000:]]
        rows = compared(fenced("\n".join(code), ""), fenced("\n".join(other), ""))
        assert texts(rows, "changed", "left", "right") == [(None, "new")]
    rows = compared("a " * 1000 + "left", "a " * 1000 + "right")
    assert texts(rows, "changed")[-1] == ("left", "right") and change_starts(rows) == [1]


def test_the_keys_open_the_comparison_and_move_between_changes(label, press, until):
    code = [f"value_{n} = {n}" for n in range(300)]
    other = [*code[:10], "value_10 = " + "1 + " * 60, *code[11:250], *code[251:]]
    replies = [{"text": fenced("\n".join(side))} for side in (code, other)]
    page = label({"prompt": "Write it.", "trajectories": replies})
    press("Ctrl+Shift+D")
    dialog = shown(page.window(), ComparisonDialog)
    table = dialog.table
    until(lambda: table.rows and dialog.isActiveWindow())
    assert (dialog.status.text(), table.currentIndex().row()) == ("1 of 2 changes", 11)
    assert table.rowHeight(11) > 2 * table.rowHeight(12)
    press("N")
    assert (dialog.status.text(), table.currentIndex().row()) == ("2 of 2 changes", 251)
    assert table.viewport().rect().contains(table.visualRect(table.currentIndex()))
    press("P")
    assert table.currentIndex().row() == 11
