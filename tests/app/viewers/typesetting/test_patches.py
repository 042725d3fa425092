"""Patches: where they start and end, and the role of each line."""

import pytest

from prefdesk_app.viewers.typesetting.markup import code_blocks, output_blocks

_LETTERS = {"header": "h", "hunk": "@", "added": "+", "removed": "-", "context": "."}
GIT = """diff --git a/one.sql b/one.sql
index 12ab..34cd 100644
--- a/one.sql
+++ b/one.sql
@@ -1,3 +1,3 @@
 a

--- a comment
+++ b
diff --git a/two.md b/two.md
deleted file mode 100644
--- a/two.md
+++ /dev/null
@@ -1,9 +0,0 @@
-# Title
-```"""
GIT_FILES = [("one.sql", "hhhh@..-+"), ("two.md", "hhhh@--")]
REPLACE = "<<<<<<< SEARCH\n- old\n=======\n# new\n>>>>>>> REPLACE"


def files(blocks):
    return [(p.path, "".join(map(_LETTERS.get, p.roles))) for b in blocks for p in b.patches]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"The fix:\n{GIT}\nThat is all.", GIT_FILES),
        (f"{GIT}\n\n- one change\n- another".replace("\n", "\r\n"), GIT_FILES),
        (f"````\n{GIT}\n````", GIT_FILES),
        ("```diff\n-a\n+b\n c\n```", [("", "-+.")]),
        ("1. Edit\n   ```diff\n   - a\n   + b\n   ```", [("", "-+")]),
        ("--- x.py\t2020\n+++ x.py\t2021\n@@ -1 +1 @@\n-a\n+b\n- a list", [("x.py", "hh@-+")]),
        ("@@ -1,9 +1,9 @@\n a\n\n- b\n+ c\n\n---\nEnd", [("", "@..-+")]),
        ("@@ -1,2 +1,2 @@\n-a\n+b\n# lost its space", [("", "@-+.")]),
        (
            "*** Begin Patch\n*** Update File: a.py\n@@ def f():\n-a\n+b\n"
            "*** Add File: b.py\n+c\n*** End Patch\n- a list",
            [("a.py", "hh@-+"), ("b.py", "h+h")],
        ),
        (f"src/a.py\n{REPLACE}\nDone", [("", "@-@+@")]),
        (f"```python\nsrc/a.py\n{REPLACE}\n```", [("src/a.py", "@-@+@")]),
    ],
)
def test_patches_are_found_by_file(text, wanted):
    assert files(code_blocks(text)) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "Pros and cons:\n+ fast\n+ small\n- dear\n- loud",
        "---\n- a\n+++\n+ b",
        "diff -u old new\n- shows the changes",
        "@@ marks a hunk\n- so",
        "<<<<<<< SEARCH\nis how such a block starts",
        "```yaml\n---\n- a\n- b\n```",
    ],
)
def test_lists_and_talk_of_patches_are_not_patches(text):
    assert files(code_blocks(text)) == []


def test_a_tools_output_has_its_patches_unless_it_is_raw():
    text = f"$ git diff\n{GIT}"
    assert files(output_blocks(text, (0, len(text)), raw=False)) == GIT_FILES
    assert files(output_blocks(text, (0, len(text)), raw=True)) == []
