"""The columns that may say something of a file's replies, found by their names."""

import re
from collections.abc import Sequence

from prefdesk.formats.read import names
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing import rival_columns
from prefdesk.formats.read.guessing.draft import Doubt, MappingDraft
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.mapping import measures

REPLY_WORD = "(_?(response|reply|answer|completion|output|text|image|video|clip))?"
NAMED = {
    "choice": "winner|choice|vote|(overall_|human_)?preference|preferred|label|better|best|verdict"
    f"|judge?ment|chosen|selected|(preferred|better|best){REPLY_WORD}"
    f"|(preferred|better|best|chosen|selected|winner){REPLY_WORD}_(idx|index|model)",
    "judges": f"({names.JUDGE}|vote|label|choice)_?(\\d+|[a-i])",
    "by": f"_?({names.JUDGE}|user|by)(_?(id|name|email))?|e_?mail(_address)?|{names.MODEL_JUDGE}",
    "score": "(overall_)?(score|reward|rating)s?",
    "rank": "rank(s|ing)?",
    "verdict": "label|thumbs?|verdict|(is_)?(good|correct|acceptable|helpful)|success",
    "share": "label|votes?|winner|wins?|won"
    "|(is_)?(chosen|preferred|better|best|selected)|preference",
    "mistake": ".*(mistake|first_error|error_step).*",
    "model": "model(s|_name)?|generator|system_name",
    "origin": "origin",
    "note": "notes?|comments?|reason|rationale|justification",
    "at": "timestamp|created_at|time|date",
    "seconds": "seconds|lead_time|time_spent",
}


def sided_pattern(field: str) -> str:
    """The pattern of a field's columns where each reply has its own."""
    return f"(.*[_.])?({NAMED[field]})([_.].*|\\d+)?"


class LabelColumns:
    """Looks among a draft's free columns for those of a field, once its replies are known."""

    def __init__(self, draft: MappingDraft, replies: Sequence[str]) -> None:
        self.draft = draft
        self.replies = replies
        self._sample = draft.sample

    def has_several(self) -> bool:
        if "steps" in self.draft.columns:
            return False
        first = self.replies[0]
        is_by_model = first.endswith("s") and self._sample.is_by_name(first)
        return len(self.replies) > 1 or self._sample.is_listed(first) or is_by_model

    def named(self, field: str, under: str = "") -> list[str]:
        return self.draft.named(NAMED[field], under)

    def beside(self, field: str) -> list[str]:
        """A column for each reply, such as `score_a` and `score_b`, or one for them all."""
        replies = self.replies
        if len(replies) == 1:
            holder = replies[0].rpartition(".")[0]
            named = self.named(field, holder)
            if self.has_several() and field != "model":
                named = [name for name in named if self.has_one_for_each(name)]
            # What stands beside a nested reply is about it; a column at the top may not be.
            return sorted(named, key=lambda name: name in self._sample.top)[:1]
        fitting = [n for n in self.draft.free if re.fullmatch(sided_pattern(field), plain_name(n))]
        if field != "model":
            fitting = [name for name in fitting if not rival_columns.names_a_fault(name)]
        if field in ("score", "rank"):
            fitting = rival_columns.quality_columns(fitting)
            fitting = [
                n for n in fitting if not rival_columns.is_rating_of_a_model(self._sample, n)
            ]
        found = []
        for reply in replies:
            is_about = names.for_side if reply in self._sample.top else measures.is_about
            found += [name for name in fitting if is_about(name, reply)][:1]
        if len(set(found)) == len(replies):
            return found
        return [name for name in self.named(field) if self.has_one_for_each(name)][:1]

    def judge_in(self, holder: str) -> str:
        """The column that names the judge of an object such as `annotation`, or `judge` itself."""
        is_judge = re.fullmatch(rf"({NAMED['by']})_?\d*", plain_name(holder))
        patterns = (NAMED["by"], "name", "model", "id", "e_?mail") if is_judge else (NAMED["by"],)
        inside = (name for each in patterns for name in self.draft.named(each, holder))
        found = next((name for name in inside if name.startswith(f"{holder}.")), "")
        return self.judge_in(found) if found and self._sample.holds_objects(found) else found

    def has_one_for_each(self, name: str) -> bool:
        values = self._sample.values(name)
        return any(isinstance(value, dict) or len(as_items(value)) > 1 for value in values)

    def doubt(self, field: str, columns: Sequence[str], meaning: str) -> None:
        listed = " or ".join(map(repr, columns))
        self.draft.doubts.append(Doubt(field, f"The column {listed:.200} {meaning}"))
        self.draft.free = [name for name in self.draft.free if name not in columns]
