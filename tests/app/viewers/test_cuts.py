"""Where long text is cut, how long it is said to be, and its outline."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prefdesk.domain.steps import steps_of
from prefdesk_app.viewers.transcript.cuts import Cutter
from prefdesk_app.viewers.transcript.lengths import reply_length
from prefdesk_app.viewers.transcript.outline import outline_of
from prefdesk_app.viewers.transcript.search import find_matches

PROSE = "We try one more case. It holds, so we go on to the next. " * 4
BLOCKS = [
    "```python\n" + "x = 1\n\n" * 30 + "```",
    "````\n```\n" + "echo $$\n\n" * 30 + "```\n````",
    "| a | b |\n|---|---|\n" + "| one. two | three |\n" * 30 + "| 1 | 2 |",
    "$$\n" + "a + b \\\\\n\n" * 30 + "$$",
    "\\[\n" + "a + b\n" * 40 + "\\]",
    "\\begin{align*}\n" + "a &= b \\\\\n" * 30 + "\\end{align*}",
    "--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n" + "-old\n\n+new\n" * 30 + "+end",
    "<svg>\n" + "<g/>\n\n" * 40 + "</svg>",
]
pieces = st.lists(st.sampled_from([PROSE, "Short.", "# Head", *BLOCKS]), max_size=4)


def parts_of(text):
    parts = Cutter(text, (0, len(text))).three_parts()
    return [text[slice(*span)] for span in (parts.head, parts.middle, parts.tail)]


def titles(reply):
    return ["  " * entry.level + entry.title for entry in outline_of(steps_of(reply, "assistant"))]


@settings(max_examples=150)
@given(pieces, pieces)
def test_the_fold_loses_nothing_and_breaks_no_block(before, after):
    text = "\n\n".join([*before, *[PROSE] * 40, *after])
    parts = parts_of(text)
    assert all(part.strip() for part in parts) and " ".join(parts).split() == text.split()
    for block in BLOCKS:
        assert sum(part.count(block) for part in parts) == text.count(block)


def test_one_endless_paragraph_is_cut_between_sentences_and_outside_formulas():
    head, _, tail = parts_of("So $a. b. c. d. e. f. g. h. i. j. k$ holds. " * 400)
    assert head.endswith("holds.") and tail.startswith("So $") and len(head + tail) < 800


def test_the_ending_starts_at_a_final_answer_that_remarks_follow():
    assert parts_of(f"{PROSE}\n\n" * 40 + f"Final answer: 7\n\n{PROSE * 4}")[2].startswith("Final")


@pytest.mark.parametrize(
    ("reply", "length"),
    [
        ("One two  three.", "3 words"),
        ("<think>a b</think>c", "1 word + 2 words of thinking"),
        ("[THINK]a b", "2 words of thinking"),
        ("今天天气很好。", "7 characters"),
        ("", ""),
    ],
)
def test_lengths(reply, length):
    assert reply_length(steps_of(reply, "assistant")) == length


def test_an_outline_has_thinking_headings_code_and_files():
    reply = (
        "<think>so it is</think>Here.\n## Plan\n### **Why**\n```sh\n# a comment\nls\n```\n"
        "## Patch\n--- a/old.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-# gone\n\n**Final answer:** 3"
    )
    assert titles(reply) == [
        *("Thinking · 3 words", "Answer · Here.", "Plan", "  Why", "    Code: sh · 2 lines"),
        *("Patch", "  File: old.py", "Final answer: 3"),
    ]


def test_without_headings_an_outline_has_numbered_or_other_paragraphs():
    numbered = titles("\n\n".join(f"({n}) {PROSE}" for n in range(1, 10)))
    assert [title[:3] for title in numbered] == [f"({n})" for n in range(1, 10)]
    assert len(titles(f"{PROSE}\n\n" * 40)) == 6


def test_find_sees_the_text_as_it_is_shown():
    text = "<think>I think</think>It is **143**, not 1*4*3"

    def found(query, raw=False):
        matches = find_matches(steps_of(text, "assistant"), query, raw=raw)
        return [text[match.start : match.end] for match in matches]

    assert found("is 143,") == ["is **143**,"] and found("143") == ["143"]
    assert (len(found("think")), len(found("think", raw=True))) == (1, 3)
