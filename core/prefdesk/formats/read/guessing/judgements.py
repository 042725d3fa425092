"""Guessing which columns judge the replies. What could be read in two ways is left to the user."""

import re
from collections.abc import Sequence

from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing import rival_columns
from prefdesk.formats.read.guessing.comparisons import ComparisonGuesser
from prefdesk.formats.read.guessing.draft import MappingDraft
from prefdesk.formats.read.guessing.label_columns import LabelColumns, sided_pattern
from prefdesk.formats.read.guessing.qualifier_columns import guess_criterion, guess_screen_order
from prefdesk.formats.read.mapping import votes

_FIRST_IS_BEST = re.compile(r"1\W+(best|excellent|very good)\W*")
_SHARE = re.compile(r"0?\.\d+")
_ACCEPTANCE = {"accept", "reject", "ignore"}  # Prodigy's, under `answer`
_ORIGINS = {"person", "model", "script", "unknown"}
_PASSING = r"pass(ed)?|pass(_or_|[_/]+)fail|(is_)?safe"
_OF_A_CALL = "(http_)?status_code|http_status|request_id|retries|latency.*"
_RANKS_OR_ORDER = (
    "may hold each reply's rank, or list them best first. For such a list, write order for rank"
)


def guess_judgements(draft: MappingDraft, replies: Sequence[str]) -> None:
    """Adds the replies' models, their judgements, and who made those."""
    _JudgementGuesser(LabelColumns(draft, replies)).guess()


class _JudgementGuesser:
    def __init__(self, columns: LabelColumns) -> None:
        self._columns = columns
        self._draft = columns.draft
        self._sample = columns.draft.sample
        self._replies = columns.replies

    def guess(self) -> None:
        draft = self._draft
        draft.take(
            "model", [name for name in self._columns.beside("model") if self._sample.is_name(name)]
        )
        if "model" not in draft.columns:
            self._take_systems()
        comparisons = ComparisonGuesser(self._columns)
        if self._columns.has_several():
            comparisons.guess()
        if not draft.columns.keys() & {"choice", "chosen", "score", "order"}:
            self._take_order()
        if not self._columns.has_several() and not self._is_judged():
            self._take_winner_flag()
        if "steps" in draft.columns:
            self._take_mistake()
        thumbs = self._columns.beside("verdict")
        if not thumbs and not self._columns.has_several():
            thumbs = draft.named(r"label_?[(\[:].*\?.?")[:1]  # with its question
        if not thumbs and not self._columns.has_several():
            self._take_feedback()
        if list(map(plain_name, thumbs)) == ["success"] and draft.named(_OF_A_CALL):
            self._columns.doubt("verdict", thumbs, "may only say that the request went through")
            thumbs = []
        words = {word for name in thumbs for word in map(votes.spelt, self._sample.items(name))}
        words = {word for word in words if not votes.is_absent(word)}
        if all(votes.plain_thumb(word, words) for word in words):
            draft.take("verdict", thumbs)
        if not self._is_judged():
            comparisons.doubt_what_is_left(thumbs)
        if self._is_judged() or draft.doubts:
            self._take_judges()
        guess_criterion(draft, self._replies)
        guess_screen_order(draft, self._replies)

    def _is_judged(self) -> bool:
        fields = {"chosen", "choice", "rank", "order", "score", "grade", "verdict", "mistake"}
        return bool(self._draft.columns.keys() & fields)

    def _take_systems(self) -> None:
        """Evaluations call a model a system, as in `system_a` and `system_b`."""
        named = self._draft.named(r"system_?([a-i]|\d)")
        systems = [name for name in named if self._sample.holds_labels(name)]
        found = [name for reply in self._replies for name in systems if names.for_side(name, reply)]
        if len(set(found)) == len(found) == len(self._replies):
            self._draft.take("model", found)

    def _take_feedback(self) -> None:
        """Columns whose names could mean much else, and whose values are those of thumbs."""
        for name in self._draft.named(f"answer|{names.FEEDBACK}|{_PASSING}"):
            words = self._sample.words(name)
            if plain_name(name) == "answer":
                is_thumb = words <= _ACCEPTANCE
            else:
                is_thumb = all(votes.plain_thumb(word, words) for word in words)
            if words and is_thumb:
                self._draft.take("verdict", [name])

    def _take_winner_flag(self) -> None:
        """With a row for each reply, a flag may mark the one that won."""
        flags = self._draft.named("(is_)?(winner|chosen|preferred|best|selected)|won")
        words = {"0", "1", "true", "false"}
        flags = [name for name in flags if set() < self._sample.words(name) <= words]
        if not self._is_alone():
            self._draft.take("score", flags[:1])

    def _take_order(self) -> None:
        for field in ("rank", "score"):
            if field == "score" and rival_columns.take_scores_by_measure(
                self._draft, self._replies, sided_pattern(field)
            ):
                return
            columns = self._columns.beside(field)
            is_by_model = len(self._replies) == 1 and self._sample.is_by_name(self._replies[0])
            is_numeric = (
                self._sample.has_numbers_by_name if is_by_model else self._sample.is_numeric
            )
            if not columns or not all(map(is_numeric, columns)):
                continue
            stated = names.stated_order(columns[0])
            if not stated and len(columns) > 1 and not rival_columns.names_a_merit(columns):
                self._columns.doubt(
                    field, [",".join(columns)], "may measure something other than quality"
                )
            elif stated:
                is_alone = stated == "score" and self._is_alone()
                self._draft.take("grade" if is_alone else stated, columns)
            elif field == "rank" and rival_columns.may_list_places(self._sample, columns[0]):
                self._columns.doubt("rank", columns, _RANKS_OR_ORDER)
            elif field == "rank" and all(map(_SHARE.fullmatch, self._sample.words(columns[0]))):
                self._columns.doubt(
                    "rank", columns, "may hold percentiles. If higher wins, write score"
                )
            elif any(map(_FIRST_IS_BEST.fullmatch, self._sample.words(columns[0]))):
                self._draft.take("rank", columns)
            else:
                is_alone = field == "score" and self._is_alone()
                self._draft.take("grade" if is_alone else field, columns)
            return

    def _is_alone(self) -> bool:
        """Whether each prompt has one reply, whose score then compares with nothing."""
        first = self._draft.columns.get("prompt", ())[:1]
        prompts = [str(value) for name in first for value in self._sample.values(name)]
        is_single = not self._columns.has_several() and not self._sample.is_listed(self._replies[0])
        return is_single and len(set(prompts)) == len(prompts)

    def _take_mistake(self) -> None:
        """A `label` beside steps is the first wrong one, if its numbers can be no thumbs."""
        draft = self._draft
        if draft.take("mistake", self._columns.named("mistake")[:1]):
            return
        for name in draft.named("label"):
            words = self._sample.words(name)
            if not words or not all(re.fullmatch(r"-1|\d+", word) for word in words):
                continue
            if "-1" in words and not words <= {"-1", "1"}:
                draft.take("mistake", [name])
            else:
                meaning = "may hold the first wrong step, from 0, or else a thumb (verdict)"
                self._columns.doubt("mistake", [name], meaning)

    def _take_judges(self) -> None:
        draft = self._draft
        sample = self._sample
        if len(draft.columns.get("choice", ())) < 2 and "by" not in draft.columns:
            named = self._columns.named("by")
            judges = (self._columns.judge_in(n) if sample.holds_objects(n) else n for n in named)
            draft.take("by", list(filter(None, judges))[:1])
        draft.take(
            "origin", [n for n in self._columns.named("origin") if sample.words(n) <= _ORIGINS]
        )
        draft.take("seconds", list(filter(sample.is_numeric, self._columns.named("seconds")))[:1])
        for field in ("note", "at"):
            draft.take(field, self._columns.named(field)[:1])
