"""Columns which say that a row's labels do not count, such as `skipped` and `status`."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from prefdesk.domain.content import Json
from prefdesk.formats.read.layouts.annotation.label_words import tokens, yes_or_no
from prefdesk.formats.read.layouts.context import SCORES, LayoutContext
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.qualifiers.cells import is_named, row_cells
from prefdesk.system.wording import as_typed

_OF = "(vote|label|rating|annotation|judge?ment|review|submission|assignment|row|item|trial|pair)"
_IS = f"({_OF}_)?((is|was|should|to|marked)_)?"
_CHECK = "(attention|attn)(_(check|test))?s?"
_PRACTICE = "practice|warm_?up|catch_trial|honeypot"
_SET_ASIDE = (
    "skip(ped)?|discard(ed)?|exclude(d)?|ignored?|deleted|removed|dropped|withdrawn|retracted"
    f"|void(ed)?|superseded|draft|unrated|unlabell?ed|{_PRACTICE}"
)
_FAILURE = "(judge|judging|grader|grading|scoring|parse|parsing|api)_(error|fail(ed|ure))"
_TRUE_EXCLUDES = re.compile(
    f"{_IS}({_SET_ASIDE}|invalid(ated)?|cancell?ed)(_({_OF}|flag|round|from_.*))?|do_not_use"
    f"|{_FAILURE}|(judge|parse)_fallback|is_{_CHECK}|failed_{_CHECK}|{_CHECK}_fail(ed)?|(is_)?spammer"
)
_FALSE_EXCLUDES = re.compile(
    f"{_IS}(valid|included?|keep|usable|submitted|rated|labell?ed|annotated)(_({_OF}|in_.*))?"
    f"|{_IS}(latest|approved)|is_current|consent(ed|_given)?|(parse|judge)_(ok|success)"
    f"|pass(ed)?_{_CHECK}|{_CHECK}_(pass(ed)?|ok|correct)"
)
_STATE = re.compile(
    f"(({_OF}|qa|qc|approval|judge|worker|rater|annotator)_)?(status|state)|{_CHECK}(_result)?"
)
_EXCLUDING_STATE = re.compile(
    f"{_SET_ASIDE}|invalid(ated)?|rejected|cancell?ed|fail(ed)?|error|spam|abandoned|returned"
    "|expired|time(d_)?out|incomplete|in_progress|unsubmitted|not_submitted"
)
_KIND = re.compile("((trial|item|row|task|question|pair)_)?(type|kind)|phase|block|stage")
_EXCLUDING_KIND = re.compile(f"({_PRACTICE}|{_CHECK})(_(trial|round|item))?")
_ERROR = re.compile(f"{_FAILURE}|(error|exception)(_(message|msg))?")
# Any other `error` may describe a reply's own mistake.
_FAILED_CALL = re.compile("judge|defaulted|fall ?back|rate.?limit|(unable|failed|not) (to )?parse")
_BARE_CHECK = re.compile(_CHECK)
_OF_A_LABEL = re.compile("vote|label|rating|annotat|judg|assignment|worker|rater|att(entio)?n")
_MAY_BE_OF_A_REPLY = re.compile("valid|approved|keep|usable|submitted|discard|drop|cancel|warm")
_OUTCOME_OF_A_REPLY = re.compile("rejected|fail|error|spam|time|incomplete|cancel")


class Exclusion(NamedTuple):
    """The cell that sets a row's labels aside."""

    column: str
    word: str

    def report(self, context: LayoutContext) -> None:
        context.findings.leave_out(f"labels of rows whose {self.column} is {self.word!r}")
        option = f"--map {as_typed(f'meta={self.column}')}"
        context.findings.note(f"To count the labels that {self.column!r} sets aside, add {option}")

    @property
    def is_about_a_label(self) -> bool:
        """Beside one reply, `is_valid` or `rejected` may tell why that reply got its low score."""
        name = _spelt(self.column)
        is_outcome = _OUTCOME_OF_A_REPLY.search(self.word)
        may_be_of_reply = is_outcome or _MAY_BE_OF_A_REPLY.search(f"{name} {self.word}")
        return bool(_OF_A_LABEL.search(name)) or not may_be_of_reply

    def covers(self, line: Json, labels: list[Json]) -> bool:
        if self.is_about_a_label:
            return True
        is_outcome = _OUTCOME_OF_A_REPLY.search(self.word) or "approved" in self.column.lower()
        if any(each.get("origin") == "script" for each in labels):
            return False
        if len(line.get("trajectories") or ()) != 1:
            return True
        is_good = all(each.get("verdict") != "bad" for each in labels)
        return is_good and (not is_outcome or any(each.get("by") for each in labels))


@lru_cache(maxsize=4096)
def may_exclude(column: str) -> bool:
    return is_named(column, _TRUE_EXCLUDES, _FALSE_EXCLUDES, _STATE, _KIND, _ERROR)


def excluding(columns: Iterable[str], context: LayoutContext) -> list[str]:
    """Those that may set labels aside, and that the mapping gives no other use."""
    return context.given.unmapped(filter(may_exclude, columns))


def exclusion_in(row: Json, columns: list[str], context: LayoutContext) -> Exclusion | None:
    for column in columns:
        word = votes.spelt(row[column])
        if _excludes(column, word, context):
            return Exclusion(column, word)
    return None


def without_labels(line: Json, exclusion: Exclusion, context: LayoutContext) -> Json | None:
    """None for a lone reply, which without its label would pass for a demonstration."""
    judgements = line.get("judgements") or []
    skips = [each for each in judgements if each["kind"] == "skip"]
    labels = [each for each in (*judgements, *line.get(SCORES, ())) if each not in skips]
    if not labels or not exclusion.covers(line, labels):
        return line
    exclusion.report(context)
    is_lone = len(line.get("trajectories") or ()) == 1
    return None if is_lone else line | {"judgements": skips, SCORES: []}


def flag_in(word: str) -> int | None:
    """1 or 0 for the ways in which a cell says yes or no."""
    return {"1": 1, "x": 1, "t": 1, "0": 0, "f": 0}.get(word, yes_or_no(word))


def _excludes(column: str, word: str, context: LayoutContext) -> bool:
    flag = flag_in(word)
    if flag is None and is_named(column, _ERROR):
        is_filled = not votes.is_absent(word) and word != "none"
        return is_filled and (is_named(column, _TRUE_EXCLUDES) or bool(_FAILED_CALL.search(word)))
    if flag is None:
        pattern = _EXCLUDING_KIND if is_named(column, _KIND) else _EXCLUDING_STATE
        # A list of states, as Argilla writes one, is its layout's to read.
        return not word.startswith("[") and bool(pattern.fullmatch(_spelt(word)))
    if is_named(column, _BARE_CHECK):
        return "check" in column.lower() and flag == _rarer_flag(column, context)
    return is_named(column, _TRUE_EXCLUDES if flag else _FALSE_EXCLUDES)


def _rarer_flag(column: str, context: LayoutContext) -> int:
    """`attention_check` marks the checks, or says who passed. Either way few rows are set aside."""
    key = ("rarer flag", column)
    if key not in context.cache:
        rows = (row.value for row in context.source.rows() if isinstance(row.value, dict))
        values = ([c.value for c in row_cells(row) if c.path == column] or [None] for row in rows)
        flags = Counter(flag_in(votes.spelt(value)) for some in values for value in some)
        context.cache[key] = int(flags[1] <= flags[0] + flags[None])
    return int(context.cache[key])


def _spelt(text: str) -> str:
    return "_".join(tokens(text))
