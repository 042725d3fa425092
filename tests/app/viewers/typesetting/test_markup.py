import re

import pytest
from hypothesis import given, settings

from prefdesk.domain.steps import steps_of
from prefdesk_app.viewers.diff import differences
from prefdesk_app.viewers.typesetting.blocks import (
    CodeBlock,
    MarkdownLine,
    MarkdownTable,
    StyledSpan,
)
from prefdesk_app.viewers.typesetting.markup import code_blocks, markdown_blocks
from prefdesk_app.viewers.typesetting.writing.document import shown as shown_for
from support.texts import tricky


def lines_of(text):
    for block in markdown_blocks(text, (0, len(text))):
        if isinstance(block, MarkdownTable):
            yield from (cell for row in block.rows for cell in row)
        elif isinstance(block, CodeBlock):
            spans = filter(None, [block.label, *block.lines])
            yield from (MarkdownLine((StyledSpan(*span),), "code") for span in spans)
        else:
            yield block


def styled(text):
    return [
        (text[r.start : r.end], *sorted(r.styles)) for line in lines_of(text) for r in line.runs
    ]


@settings(max_examples=1500)
@given(tricky)
def test_only_markdowns_own_punctuation_is_ever_hidden(text):
    shown = [n for line in lines_of(text) for run in line.runs for n in range(run.start, run.end)]
    assert shown == sorted(set(shown))
    escapes = {found.start() for found in re.finditer(r"\\[$%|]", text)}
    hidden = {text[n] for n in set(range(len(text))) - set(shown) - escapes}
    assert all(character in "*_`~#>|:-" or character.isspace() for character in hidden)


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4",
        "a * b * c",
        "List<int> and <b>more</b>",
        "<think>never closed",
        "__init__ and snake_case_name",
        "[text](http://example.org) ![i](file.png) &amp;",
        r"\(x_1\) \*not\*",
        "#hashtag",
        "#### 1,018",
        r"C:\Users\_me\*.txt, \\$5, \$HOME and grep 'a\|b'",
        "*** and ---",
        "```",
    ],
)
def test_what_only_looks_like_markdown_is_shown_whole(text):
    assert "".join(part for part, *_ in styled(text)) == text


def test_inline_styles():
    assert styled("a **b *c*** `d*e*` ~~f~~") == [
        ("a ",),
        ("b ", "bold"),
        ("c", "bold", "italic"),
        (" ",),
        ("d*e*", "code"),
        (" ",),
        ("f", "struck"),
    ]


def test_blocks():
    text = "## Title\r\n- one\n  7. two\n\n> said\n\n```python\nif x: # *why*\n```\nend"
    assert [(line.kind, line.level) for line in lines_of(text) if line.kind != "text"] == [
        ("heading", 2),
        ("item", 0),
        ("quote", 1),
        ("code", 0),
        ("code", 0),
    ]
    assert {("if x: # *why*",), ("Title",), ("end",)} <= set(styled(text))


def test_a_comment_in_code_without_a_fence_is_no_heading():
    text = "# Plan\nDo this:\n\n# Load it\n# once\nimport json\n\n# Read\nrows = load(f)\n# [1]"
    assert [line.kind for line in lines_of(text)].count("heading") == 1
    assert {("Plan",), ("# Load it",), ("# once",), ("# Read",), ("# [1]",)} <= set(styled(text))


def test_code_blocks_are_listed_with_or_without_a_fence():
    svg = '<svg viewBox="0 0 1 1">\n\n- <g/>\n</svg>'
    text = (
        f"1. Run\n   ```SH -x\n   ls\n     -l\n   ```\n{svg}\n<svg> is a tag.\n@@ -1 +1 @@\n-a\n+b"
    )
    assert [(c.language, [text[a:b] for a, b in c.lines]) for c in code_blocks(text)] == [
        ("sh", ["ls", "  -l"]),
        ("svg", svg.split("\n")),
        ("diff", ["@@ -1 +1 @@", "-a", "+b"]),
    ]


def test_a_table_keeps_cells_beyond_its_header():
    text = "| a | b |\n|---|---|\n| 1 || **3** |"
    (table,) = markdown_blocks(text, (0, len(text)))
    cells = [["".join(text[r.start : r.end] for r in c.runs) for c in row] for row in table.rows]
    assert cells == [["a", "b"], ["1", "", "3"]]


@pytest.mark.parametrize(
    ("one", "other", "wanted"),
    [
        ("The red cat sat.", "The big old cat  sat!", [["red", "."], ["big old", "!"]]),
        ("我喜欢猫。", "我喜欢狗。", [["猫"], ["狗"]]),
        ("same", "same", [[], []]),
    ],
)
def test_differences_are_by_word(one, other, wanted):
    found = differences(steps_of(one, "assistant"), steps_of(other, "assistant"))
    sides = zip((one, other), found, strict=True)
    assert [[text[s.start : s.end] for s in side] for text, side in sides] == wanted


@pytest.mark.parametrize(
    ("text", "bold"),
    [
        ("**重点：**文字", ["重点："]),
        ("语言。**重点：**Python", ["重点："]),
        ("是**“这个”**的**(a)**和**`b`**吧", ["“这个”", "(a)", "b"]),
        ("これは**「大事」**です", ["「大事」"]),
        ("计算2**3**4的值", []),
    ],
)
def test_bold_beside_cjk_punctuation(text, bold):
    assert [words for words, *styles in styled(text) if "bold" in styles] == bold


def test_the_backslash_of_a_price_or_a_percentage_is_hidden_but_not_in_code():
    shown = "".join(part for part, *_ in styled(r"\$20 is **50\%** of 40\$, `\$1`, $\$2$"))
    assert shown == r"$20 is 50% of 40$, \$1, $\$2$"


def test_bars_within_a_cell_stay_in_it():
    text = "| a | b |\n|---|---|\n" r"| x \| y | `int \| None` |" "\n" r"| `p|q` | $\|v\|$ |"
    (table,) = markdown_blocks(text, (0, len(text)))
    cells = [["".join(text[r.start : r.end] for r in c.runs) for c in row] for row in table.rows]
    assert cells[1:] == [["x | y", "int | None"], ["p|q", r"$\|v\|$"]]


@pytest.mark.parametrize(
    ("text", "markers"),
    [
        ("+ fast\n- dear", "+-"),
        ("- old line\n+ new line", "-+"),
        ("- one\n* two", "••"),
        ("- one\n  + inner\n- two", "•+•"),
    ],
)
def test_a_lists_plus_and_minus_are_not_made_alike(text, markers):
    assert "".join(shown_for(line.runs[0], text)[0] for line in lines_of(text)) == markers
