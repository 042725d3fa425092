"""Finds patches among lines: unified and git diffs, apply-patch, and search and replace."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from prefdesk_app.viewers.typesetting.blocks import FilePatch, PatchRole

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_FILE = re.compile(
    r"diff --git \S+ (.+)|diff -\S++(?: \S++)*? (\S++)$|Index: (\S+)$"
    r"|\*\*\* (?:Add|Update|Delete) File: (.+)"
)
_HEADER = re.compile(
    r"index \w+\.\.\w+|(?:old|new|new file|deleted file) mode \d|(?:dis)?similarity index \d"
    r"|(?:rename|copy) (?:from|to) |Binary files |={20,}$|\\ No newline"
    r"|\*\*\* (?:Begin Patch|End Patch|End of File|Move to: )"
)
_SEARCH = re.compile(r"(?:<{5,9}|-{5,9}) SEARCH\s*$")
_DIVIDER = re.compile(r"={5,9}\s*$")
_REPLACE = re.compile(r"(?:>{5,9}|\+{5,9}) REPLACE\s*$")
_PATH = re.compile(r"[\w./\\-]*[./][\w-]+")
_LIKE_MARKDOWN = re.compile(r" {0,4}[-+*] \S|-{3,}\s*$| {1,4}\d+\. ")
_SIGNS: dict[str, PatchRole] = {"+": "added", "-": "removed"}
_FIRST_CHARACTERS = ("diff -", "--", "@@ -", "*** ", "<<<<<", "Index: ")


def find_patches(lines: Sequence[str], language: str) -> tuple[FilePatch, ...]:
    """Those in a block of code. All of a block that is labelled as a diff is one."""
    if language in ("diff", "patch", "udiff"):
        return tuple(_by_file(lines, 0, len(lines)))
    found: list[FilePatch] = []
    number = 0
    while number < len(lines):
        stop = patch_end(lines, number)
        found += _by_file(lines, number, stop)
        number = max(stop, number + 1)
    return tuple(found)


def patch_end(lines: Sequence[str], first: int) -> int:
    """The line after the patch that starts at `first`, or `first` itself if none does.

    Only a header starts one. Signs alone do not, since a list has them too.
    """
    line = lines[first]
    if not line.startswith(_FIRST_CHARACTERS):
        return first
    if _SEARCH.match(line):
        return _replacement_end(lines, first)
    following = lines[first + 1] if first + 1 < len(lines) else ""
    goes_on = following.startswith((" ", "+", "-", "@@")) or _is_header(lines, first + 1)
    if line.startswith("diff -") and not line.startswith("diff --git"):
        goes_on = _names_files(lines, first + 1)  # it may be the command
    opens = _HUNK.match(line) or _FILE.match(line) or line.startswith("*** Begin Patch")
    return _diff_end(lines, first) if (opens and goes_on) or _names_files(lines, first) else first


def _names_files(lines: Sequence[str], number: int) -> bool:
    return [line[:4] for line in lines[number : number + 2]] == ["--- ", "+++ "]


def _is_header(lines: Sequence[str], number: int) -> bool:
    line = lines[number] if number < len(lines) else ""
    return bool(_FILE.match(line) or _HEADER.match(line)) or _names_files(lines, number)


def _replacement_end(lines: Sequence[str], first: int) -> int:
    for number in range(first + 1, len(lines)):
        if _REPLACE.match(lines[number]):
            return number + 1
        if _SEARCH.match(lines[number]):
            break
    return first


def _diff_end(lines: Sequence[str], first: int) -> int:
    """Models miscount their hunks, so the lines' signs decide where a count does not hold."""
    number = stop = first
    complete = False  # the last hunk has just the lines that it declares
    while number < len(lines):
        line = lines[number]
        if line.startswith("*** End Patch"):
            return number + 1
        if line.startswith("@@") or _is_header(lines, number):
            counted = _counted_end(lines, number)
            complete = counted is not None
            number = stop = counted or number + 1
        elif not line:
            number += 1
        elif line[0] in " +-" and not ((complete or number > stop) and _is_prose(lines, number)):
            number = stop = number + 1
            complete = False
        else:
            break
    return stop


def _counted_end(lines: Sequence[str], first: int) -> int | None:
    """Where a hunk ends, if its counts hold. Lines of context may have lost their space."""
    hunk = _HUNK.match(lines[first])
    if hunk is None:
        return None
    old, new = (int(count or 1) for count in hunk.groups())
    number = first + 1
    unsigned = False
    while number < len(lines) and (old > 0 or new > 0):
        line = lines[number]
        if line.startswith(("@@", "```", "diff --git")):
            return None
        if not line.startswith("\\ No newline"):
            old -= not line.startswith("+")
            new -= not line.startswith("-")
            unsigned |= line[:1] not in " +-\\"
        number += 1
    following = lines[number] if number < len(lines) else ""
    ends_there = not following or following.startswith("@@") or _is_header(lines, number)
    return number if old == new == 0 and (ends_there or not unsigned) else None


def _is_prose(lines: Sequence[str], number: int) -> bool:
    """Whether what follows a hunk is a list or a rule, and not more of the hunk."""
    signs = {line[0] for line in takewhile(bool, lines[number : number + 20])}
    return bool(_LIKE_MARKDOWN.match(lines[number])) and not {"+", "-"} <= signs


def _by_file(lines: Sequence[str], first: int, stop: int) -> Iterator[FilePatch]:
    roles: list[PatchRole] = []
    path = ""
    has_body = False
    replacing: PatchRole | None = None
    for number in range(first, stop):
        line = lines[number]
        named = None if replacing else _named_file(lines, number, has_body)
        if named is not None and (has_body or (path and _FILE.match(line))):
            yield FilePatch(path, number - len(roles), tuple(roles))
            roles, path, has_body = [], "", False
        path = named or path
        role: PatchRole = "hunk"
        if replacing == "removed" and _DIVIDER.match(line):
            replacing = "added"
        elif replacing and _REPLACE.match(line):
            replacing = None
        elif replacing:
            role = replacing
        elif _SEARCH.match(line):
            replacing = "removed"
        elif named is not None or _HEADER.match(line):
            role = "header"
        elif not line.startswith("@@"):
            role = _SIGNS.get(line[:1], "context")
        roles.append(role)
        has_body |= role != "header"
    if roles:
        yield FilePatch(path, stop - len(roles), tuple(roles))


def _named_file(lines: Sequence[str], number: int, in_hunk: bool) -> str | None:
    """The path that a line gives, which may be empty. None if it is no file's header."""
    line = lines[number]
    if _SEARCH.match(line):
        above = lines[number - 1].strip() if number else ""
        return above if len(above) < 300 and _PATH.fullmatch(above) else ""
    if found := _FILE.match(line):
        return next(filter(None, found.groups())).removeprefix("b/" if found.group(1) else "")
    # Within a hunk, these may be a removed `-- comment` and an added `++ count`.
    before_hunk = any(later.startswith("@@") for later in lines[number + 2 : number + 3])
    is_old = _names_files(lines, number) and (before_hunk or not in_hunk)
    if is_old or (not in_hunk and line.startswith("+++ ")):
        path = line[4:].partition("\t")[0].strip()
        return "" if path == "/dev/null" else path.removeprefix("a/" if is_old else "b/")
    return None
