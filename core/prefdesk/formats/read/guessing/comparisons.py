"""Guessing the column that says which of several replies is better: a vote or an order."""

import re
from collections.abc import Sequence

from prefdesk.errors import BadInput
from prefdesk.formats.read.fields import plain_name
from prefdesk.formats.read.guessing import rival_columns
from prefdesk.formats.read.guessing.label_columns import LabelColumns
from prefdesk.formats.read.guessing.vote_names import are_judges, asking_columns, is_plain_vote
from prefdesk.formats.read.layouts.annotation.label_words import WORSE
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.orders import is_named_order
from prefdesk.formats.read.qualifiers.cells import describes_the_row

_EXPECTED = re.compile(r"(\b|_)(expected|intended)(\b|_)")
_OTHER_ORDER = re.compile(r"(\b|_)(ba|swap(ped)?|reversed?|flip(ped)?)(\b|_)")
_CRITERION = re.compile("helpful|safe|accura|correct|fluen|coheren|factual|honest|style|relevan")
_WORSE = re.compile(rf"(\b|_)({WORSE}|rejected|(less|least)_pref)")
_SCALE = "((overall|comparison|comparative|pairwise|sxs|likert|human)_)?(rating|score|likert|scale)"


class ComparisonGuesser:
    """Takes the votes among a row's replies, or leaves a doubt about them."""

    def __init__(self, columns: LabelColumns) -> None:
        self._columns = columns
        self._draft = columns.draft
        self._sample = columns.draft.sample
        self._replies = columns.replies

    def guess(self) -> None:
        draft = self._draft
        if "chosen" not in draft.columns:
            self._take_listed_order()
        if not draft.columns.keys() & {"chosen", "choice", "order"}:
            self._take_votes()
            rival_columns.doubt_overruled_vote(draft, self._replies)

    def _take_listed_order(self) -> None:
        """A ranking that names the replies, such as `B > A > C`."""
        sample = self._sample
        replies = list(self._replies)
        if "choice" in self._draft.columns or (self._columns.named("choice") and len(replies) == 2):
            return
        if len(replies) == 1:
            size = max(len(as_items(value)) for value in sample.values(replies[0]))
            replies = list(votes.LETTERS[:size])
        models = [sample.cells(name) for name in self._draft.columns.get("model", ())]
        for name in self._draft.named("(preference_|rank_|ranked_)order|rank(s|ing)?|preference"):
            fits = [
                is_named_order(cell, replies, [votes.spelt(m) for n in named for m in as_items(n)])
                for cell, *named in zip(sample.cells(name), *models, strict=False)
                if cell
            ]
            if sum(fits) > len(fits) / 2:
                self._draft.take("order", [name])
                return

    def _take_votes(self) -> None:
        draft = self._draft
        named = self._without_holders(self._columns.named("choice"))
        judges = self._without_holders(self._columns.named("judges"))
        if len(self._replies) == 1:  # a list beside a list of replies has a value for each
            named = [name for name in named if not self._columns.has_one_for_each(name)]
        shares = self._columns.beside("share")
        if "chosen" in named and "rejected" in draft.free and self._has_more_than_two():
            self._columns.doubt("choice", ["chosen"], "may not name the best of all the replies")
        elif not named and len(shares) > 1 and self._add_up_to_one(shares):
            draft.take("score", shares)
            draft.is_sure = False
        elif not named and len(shares) > 1 and self._may_be_counts(shares):
            self._columns.doubt("score", [",".join(shares)], "may count each reply's votes")
        elif len(judges) > 1 and not self._may_be_thumbs(judges):
            draft.take("choice", judges)
        elif named:
            # A `label` may as well be the topic, so one whose words are votes goes first.
            draft.take("choice", sorted(named, key=lambda name: not self._is_plain(name))[:1])
        elif len(self._replies) > 1 and not self._take_listed_judges():
            self._take_asking()
        if not draft.doubts and "choice" not in draft.columns and "score" not in draft.columns:
            self._take_nested()
        if not draft.doubts and "choice" not in draft.columns and "score" not in draft.columns:
            self._take_losing_flag()

    def _take_losing_flag(self) -> None:
        """A yes or no under a name such as `a_is_worse`."""
        flags = [
            name
            for name in self._draft.free_at_top
            if _WORSE.search(plain_name(name)) and (words := self._sample.words(name))
            if all(votes.flagged_side(name, word, self._replies) for word in words)
        ]
        if len(flags) > 1:
            self._columns.doubt("choice", flags, "may say which reply is worse")
        else:
            self._draft.take("choice", flags)

    def _without_holders(self, columns: Sequence[str]) -> list[str]:
        """An object such as `rater_1` is no vote itself, if it has one inside."""
        return [
            name
            for name in columns
            if not self._sample.holds_objects(name)
            or not any(each.startswith(f"{name}.") for each in self._columns.named("choice", name))
        ]

    def _has_more_than_two(self) -> bool:
        listed = self._sample.values(self._replies[0]) if len(self._replies) == 1 else ()
        return len(self._replies) > 2 or any(len(as_items(cell)) > 2 for cell in listed)

    def _take_nested(self) -> None:
        """A vote in an object such as `annotation`, or in one for each judge, with its judge."""
        draft, sample = self._draft, self._sample
        holders = [name for name in draft.free if describes_the_row(name)]
        found = {}
        for holder in (name for name in holders if not sample.is_listed(name)):
            inside = [n for n in self._columns.named("choice", holder) if n not in sample.top]
            # There, a `label` is as likely a topic.
            inside = [n for n in inside if self._is_plain(n) or not n.endswith("label")]
            if inside := [name for name in inside if sample.words(name) and sample.is_name(name)]:
                found[holder] = inside[0]
        if len({re.sub(r"\d+", "", name) for name in found.values()}) > 1:
            self._columns.doubt("choice", list(found.values()), "may say which reply is better")
        elif draft.take("choice", list(found.values())):
            judges = [self._columns.judge_in(holder) for holder in found]
            draft.take("by", judges if all(judges) else [])

    def _take_listed_judges(self) -> bool:
        """A list with an object for each judge, such as `annotations`."""
        draft = self._draft
        for holder in filter(self._sample.is_listed, draft.free_at_top):
            voting, judges = (
                [
                    name
                    for name in self._columns.named(field, holder)
                    if name not in self._sample.top
                ]
                for field in ("choice", "by")
            )
            if len(self._replies) == 2 and len(voting) == 1 and judges:
                draft.take("choice", voting)
                draft.take("by", judges[:1])
                return True
        return False

    def _may_be_counts(self, columns: Sequence[str]) -> bool:
        """As `votes_a` and `votes_b` are, while `vote_1` and `vote_2` are two judges'."""
        is_plural = all(re.search("votes|wins", plain_name(name)) for name in columns)
        return is_plural and all(map(self._sample.is_numeric, columns))

    def _may_be_thumbs(self, columns: Sequence[str]) -> bool:
        """`label_a` and `label_b` may be about the two replies, and not two judges' votes."""
        words = {word for name in columns for word in self._sample.words(name)}
        is_sided = list(columns) == self._columns.beside("verdict")
        return is_sided and all(map(votes.plain_verdict, words))

    def _add_up_to_one(self, columns: Sequence[str]) -> bool:
        """Whether the columns share one vote, as 1 and 0, or a half each."""
        try:
            rows = zip(*(map(votes.as_number, self._sample.cells(n)) for n in columns), strict=True)
            sums = {sum(share or 0 for share in shares) for shares in rows if None not in shares}
        except BadInput:
            return False
        return sums == {1}

    def _take_asking(self) -> None:
        """Columns whose names ask which is better."""
        asking = self._without_holders(asking_columns(self._draft))
        asking = [name for name in asking if not _EXPECTED.search(plain_name(name))] or asking
        plain = [name for name in asking if is_plain_vote(self._sample, name)]
        if asking != plain and not are_judges(asking):
            if not plain:
                self._doubt_lookalikes(asking)
            asking = plain
        overall = [name for name in asking if "overall" in plain_name(name)]
        is_by_criterion = any(_CRITERION.search(plain_name(name)) for name in asking)
        is_sided = len(asking) > 1 and set(asking) <= set(self._columns.beside("share"))
        if len(asking) > 1 and any(_OTHER_ORDER.search(plain_name(name)) for name in asking):
            self._columns.doubt(
                "choice", asking, "may name the replies in another order than the file's"
            )
        elif len(asking) > 1 and not overall and (is_by_criterion or is_sided):
            self._columns.doubt("choice", asking, "may say which reply is better")
        else:
            self._draft.take("choice", overall[:1] or asking)

    def _doubt_lookalikes(self, columns: Sequence[str]) -> None:
        """Those that hold no sides, numbers or flags are plainly about something else."""
        sided = [
            name
            for name in columns
            if any(map(votes.plain_choice, self._sample.words(name)))
            or self._sample.is_numeric(name)
            or self._sample.words(name) & {"true", "false", "yes", "no"}
        ]
        if sided:
            self._columns.doubt("choice", sided, "may choose among other things than the replies")

    def _is_plain(self, name: str) -> bool:
        choices = {votes.plain_choice(word, self._replies) for word in self._sample.words(name)}
        return bool(choices & {"a", "b"}) and "" not in choices

    def doubt_what_is_left(self, thumbs: Sequence[str]) -> None:
        draft = self._draft
        if draft.doubts or len(self._replies) < 2:
            return
        # "A" and "B" may as well say which was worse, or which was shown first.
        top = [name for name in draft.free_at_top if self._sample.is_name(name)]
        if plain := [name for name in top if self._is_plain(name) and name not in thumbs]:
            meaning = "names a side, but may not say which is better"
            if any(_WORSE.search(plain_name(name)) for name in plain):
                meaning += ". If it names the worse reply, also swap the sides (--swap)"
            self._columns.doubt("choice", plain, meaning)
        elif plural := draft.named("labels|votes|preferences|choices"):
            self._columns.doubt("choice", plural, "may say which reply is better")
        elif len(self._replies) == 2 and (
            scales := list(filter(self._sample.is_numeric, draft.named(_SCALE)))
        ):
            self._columns.doubt("choice", scales, "may be a scale from one reply to the other")
