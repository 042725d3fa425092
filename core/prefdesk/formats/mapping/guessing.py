"""Guessing a mapping from the names of the columns, and failing that from what they hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from prefdesk.formats import names
from prefdesk.formats.containers.table import is_chat
from prefdesk.formats.fields import is_number, plain_name
from prefdesk.formats.layouts.answered import as_items
from prefdesk.formats.mapping import votes
from prefdesk.formats.mapping.column_map import ColumnMap
from prefdesk.formats.mapping.columns import column_names, find_columns, is_file
from prefdesk.model.content import Json

_REPLY = "(_?(response|reply|answer|completion|output|text|image|video|clip))?"
_FOR = re.compile(r"(\b|_)(better|best|prefer|win|choice|chose|vote|pick|favou?r|more_helpful)")
_AGAINST = re.compile(
    r"(\b|_)(wors|least|less|los|reject|harm|not_|why|reason|time|strength|confid)"
)
_MOST_VOTES = 9
_JUDGE = "(annotator|judge|rater|evaluator|worker|labell?er|reviewer)"
_NAMED = {
    "chosen": f"(chosen|preferred|accepted|winning|better|good){_REPLY}",
    "rejected": f"(rejected|dispreferred|non_preferred|losing|worse|bad){_REPLY}",
    "choice": "winner|choice|vote|(overall_|human_)?preference|preferred|label|better|best|verdict"
    f"|judge?ment|chosen|selected|(preferred|better|best){_REPLY}",
    "judges": f"({_JUDGE}|vote|label|choice)_?(\\d+|[a-i])",
    "by": f"({_JUDGE}|user|by)(_?(id|name|email))?|e_?mail(_address)?",
    "score": "(overall_)?(score|reward|rating)s?",
    "rank": "rank(s|ing)?",
    "verdict": "label|thumbs?|verdict|(is_)?(good|correct|acceptable|helpful)|success",
    "steps": "steps",
    "mistake": ".*(mistake|first_error|error_step).*",
    "model": "model(s|_name)?|generator|system_name",
    "system": "system(_prompt|_message)?",
    "reference": "reference(_answer)?|gold|target|ground_truth|answer|solution",
    "origin": "origin",
    "note": "notes?|comments?|reason|rationale|justification",
    "at": "timestamp|created_at|time|date",
    "seconds": "seconds|lead_time|time_spent",
}


@dataclass(frozen=True)
class Guess:
    mapping: ColumnMap
    is_sure: bool  # the prompt and the replies have plain names, so it needs no second look
    doubts_votes: bool = False


def _is_figure(item: Any) -> bool:
    return is_number(item) or bool(re.fullmatch(r"\s*[-+\u2212]?[\d.,][\d.,\seE+%-]*", str(item)))


def guess_mapping(sample: Sequence[Json]) -> Guess:
    return _Guesser(sample).guess()


class _Guesser:
    def __init__(self, sample: Sequence[Json]) -> None:
        self._sample = sample
        self._free = sorted(column_names(sample), key=lambda name: name.count("."))
        self._top = {key for row in sample for key in row}
        self._columns: dict[str, tuple[str, ...]] = {}
        self._is_sure, self._doubts_votes = True, False
        self._values = cache(self._read)

    def guess(self) -> Guess:
        self._prompt()
        replies = self._replies()
        if replies:
            self._judgements(replies)
        # A column called `system` may name the model instead.
        self._take(
            "system",
            [n for n in self._named("system") if self._is_text(n) and self._is_prose(n)][:1],
        )
        self._take("reference", [n for n in self._named("reference") if self._is_text(n)][:1])
        is_bare = not replies and len(self._top - {*self._columns.get("prompt", ())}) > 0
        is_sure = self._is_sure and "prompt" in self._columns and not is_bare
        return Guess(
            ColumnMap(self._columns), is_sure and not self._doubts_votes, self._doubts_votes
        )

    def _read(self, name: str) -> list[Any]:
        found = (c.get(row) for c in find_columns(name, self._sample)[:1] for row in self._sample)
        return [value for value in found if value not in (None, "", [])]

    def _take(self, field: str, columns: Sequence[str]) -> list[str]:
        if columns:
            self._columns[field] = tuple(columns)
            self._free = [name for name in self._free if name not in columns]
        return list(columns)

    def _named(self, field: str, under: str = "") -> list[str]:
        """Columns at the top, or beside the replies where those are nested."""
        return [
            name
            for name in self._free
            if (name in self._top or (under and name.rpartition(".")[0] == under))
            and re.fullmatch(_NAMED[field], plain_name(name).rpartition(".")[2])
        ]

    def _is_text(self, name: str) -> bool:
        values = self._values(name)
        return bool(values) and all(isinstance(value, str) for value in values)

    def _can_be_said(self, name: str) -> bool:
        values = self._values(name)
        said = [isinstance(value, str) or is_chat(value) or is_file(value) for value in values]
        return sum(said) > len(said) / 2

    def _length(self, name: str) -> float:
        values = self._values(name)
        return sum(len(str(value)) for value in values) / max(len(values), 1)

    def _prompt(self) -> None:
        fitting = [name for name in self._free if self._can_be_said(name)]
        top = [name for name in fitting if name in self._top]
        nested = {name.rpartition(".")[2]: name for name in reversed(fitting)}
        if first := names.first_named(top, names.PROMPTS):
            more = (
                names.first_named(top, ("input", "context"))
                if "instruction" in first.lower()
                else None
            )
            self._take("prompt", [first, more] if more else [first])
            return
        self._is_sure = False
        holder = names.first_named(self._top, names.PROMPTS)
        held = [name for name in fitting if name.rpartition(".")[0] == holder]
        if held or (inner := names.first_named(nested, names.PROMPTS)):
            self._take("prompt", [max(held, key=self._length) if held else nested[inner or ""]])
        elif worded := [name for name in top if self._is_prose(name) and not names.side_of(name)]:
            is_log = is_chat(self._values(worded[0])[0]) and len(worded) == 1 == len(top)
            self._take("prompt", [] if is_log else worded[:1])

    def _is_prose(self, name: str) -> bool:
        return self._length(name) > 12 and any(" " in str(value) for value in self._values(name))

    def _replies(self) -> list[str]:
        top = [name for name in self._free if name in self._top]
        chosen, rejected = (self._named(field)[:1] for field in ("chosen", "rejected"))
        sided = names.sided_replies(top)
        if chosen and rejected and not (sided and self._length(chosen[0]) <= names.LONGEST_SIDE):
            return self._take("chosen", chosen) + self._take("rejected", rejected)
        if sided:
            return self._sided([self._inner(name) for name in sided])
        lone = [n for n in top if names.LONE_REPLY.fullmatch(plain_name(n)) and self._values(n)]
        is_judged = any(self._named(field) for field in ("score", "rank", "verdict"))
        # These may as well be the right answer, or the prompt.
        vague = [n for n in lone if plain_name(n) in ("answer", "answers", "text")]
        lone = [n for n in lone if n not in vague]
        lone += [n for n in vague if is_judged or self._named("rank", n) or self._named("score", n)]
        if steps := self._named("steps"):
            self._is_sure = False
            return self._take("steps", steps[:1])
        if lone:
            return self._take("reply", [self._inner(lone[0])])
        worded = [name for name in top if self._can_be_said(name) and self._is_prose(name)]
        if not (is_judged or self._named("choice")):
            return []
        self._is_sure = False
        longest = sorted(worded, key=self._length)[-2 if self._named("choice") else -1 :]
        return self._sided([name for name in worded if name in longest])

    def _sided(self, columns: Sequence[str]) -> list[str]:
        if len(columns) == 2:
            return self._take("a", columns[:1]) + self._take("b", columns[1:])
        return self._take("reply", columns)

    def _inner(self, name: str) -> str:
        """A reply may be an object, with its text in one field."""
        inside = [each for each in self._free if each.rpartition(".")[0] == name]
        wanted = ("response", "text", "content", "completion", "output", "answer")
        found = names.first_named((each.rpartition(".")[2] for each in inside), wanted)
        return f"{name}.{found}" if found else name

    def _beside(self, field: str, replies: Sequence[str]) -> list[str]:
        """A column for each reply, such as `score_a` and `score_b`, or one for them all."""
        if len(replies) == 1:
            return self._named(field, replies[0].rpartition(".")[0])[:1]
        found = []
        for reply in replies:
            holder = reply.rpartition(".")[0] or reply
            about = (name for name in self._free if names.for_side(name, holder))
            pattern = f"(.*[_.])?({_NAMED[field]})([_.].*|\\d+)?"
            found += [name for name in about if re.fullmatch(pattern, plain_name(name))][:1]
        listed = [
            n for n in self._named(field) if all(len(as_items(v)) > 1 for v in self._values(n))
        ]
        return found if len(set(found)) == len(replies) else listed[:1]

    def _judgements(self, replies: Sequence[str]) -> None:
        self._take("model", [n for n in self._beside("model", replies) if self._is_name(n)])
        if len(replies) > 1 and "chosen" not in self._columns:
            self._take("choice", self._votes(replies))
        if not self._columns.keys() & {"choice", "chosen"}:
            for field in ("rank", "score"):
                columns = self._beside(field, replies)
                if columns and all(map(self._is_numeric, columns)):
                    is_alone = field == "score" and len(replies) == 1 and self._is_alone(replies[0])
                    self._take("grade" if is_alone else field, columns)
                    break
        thumbs = self._beside("verdict", replies)
        words = {votes.spelt(value) for name in thumbs for value in self._values(name)}
        self._take("verdict", thumbs * all(map(votes.plain_verdict, words)))
        if "steps" in self._columns:
            self._take("mistake", self._named("mistake")[:1])
        if self._columns.keys() & {"chosen", "choice", "rank", "score", "grade", "verdict"}:
            if len(self._columns.get("choice", ())) < 2:
                self._take("by", self._named("by")[:1])
            origins = {"person", "model", "script", "unknown"}
            self._take("origin", [n for n in self._named("origin") if self._words(n) <= origins])
            self._take("seconds", list(filter(self._is_numeric, self._named("seconds")))[:1])
            for field in ("note", "at"):
                self._take(field, self._named(field)[:1])

    def _words(self, name: str) -> set[str]:
        return {votes.spelt(value) for value in self._values(name)}

    def _is_name(self, name: str) -> bool:
        return all(len(str(item)) < 100 for value in self._values(name) for item in as_items(value))

    def _votes(self, replies: Sequence[str]) -> list[str]:
        def is_plain(name: str) -> bool:
            choices = {votes.plain_choice(word, replies) for word in self._words(name)}
            return bool(choices & {"a", "b"}) and "" not in choices

        if "annotation_id" in self._top:  # Label Studio's JSON-MIN and CSV nest a Pairwise vote
            nested = (f"{name}.selected" for name in self._free if name in self._top)
            if pairwise := list(filter(self._values, nested)):
                return pairwise[:1]
        if len(judges := self._named("judges")) > 1:
            return judges
        if named := self._named("choice"):
            return named[:1]
        top = [name for name in self._free if name in self._top and self._is_name(name)]
        asking = [
            n for n in top if _FOR.search(plain_name(n)) and not _AGAINST.search(plain_name(n))
        ]
        if asking := [name for name in asking if len(self._words(name)) <= _MOST_VOTES]:
            return asking
        # "A" and "B" may as well say which was worse, or which was shown first.
        self._doubts_votes = bool(plain := list(filter(is_plain, top)))
        return [name for name in plain if not _AGAINST.search(plain_name(name))]

    def _is_numeric(self, name: str) -> bool:
        items = [item for value in self._values(name) for item in as_items(value)]
        return sum(map(_is_figure, items)) > len(items) / 2

    def _is_alone(self, reply: str) -> bool:
        """Whether each prompt has one reply, whose score then compares with nothing."""
        prompts = [
            str(v) for name in self._columns.get("prompt", ())[:1] for v in self._values(name)
        ]
        is_listed = any(isinstance(v, list) and not is_chat(v) for v in self._values(reply))
        return len(set(prompts)) == len(prompts) and not is_listed
