"""The answers of a form that compare replies: votes, selections and rankings."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read import names
from prefdesk.formats.read.layouts import lines
from prefdesk.formats.read.layouts.annotation import label_words
from prefdesk.formats.read.layouts.annotation.item import ShownItem, mapped
from prefdesk.formats.read.layouts.annotation.question import FormQuestion, ask
from prefdesk.formats.read.layouts.annotation.reply_names import named_reply, option_meanings
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.mapping import screen_order, votes
from prefdesk.formats.read.mapping.columns import CONSTANT
from prefdesk.formats.read.qualifiers.cells import row_cells
from prefdesk.formats.read.qualifiers.worse_side import names_the_worse

_GRADING = {"grade", "rating", "score"}
_LOSING = re.compile(label_words.WORSE)
_WINNING = {"better", "best", "prefer", "winner"}
_NEGATING = {"less", "least", "not"}
_LIKING = re.compile("better|best|prefer.*|liked?|favou?rite|good|choose|pick|want")
_BY_CRITERION = "The form compares the replies in several questions, so these are criteria"


class FormComparisons:
    """Turns one item's votes, selections and rankings into judgements."""

    def __init__(self, item: ShownItem, context: LayoutContext) -> None:
        self._item = item
        self._context = context

    def is_vote(self, question: FormQuestion, options: Sequence[str], on: str | None) -> bool:
        """Whether the question chooses among the replies. `on` is the one it is attached to."""
        item = self._item
        name = question.name
        if len(item.names) < 2 or label_words.is_about_the_judge(name):
            return False
        if label_words.is_preferring(name):
            return True
        meanings = option_meanings(question, options, item, self._context)
        names_one = any(named_reply(meaning, item) for meaning in meanings.values())
        if any(names.for_side(name, side) for side in item.names):
            is_grading = not _GRADING.isdisjoint(label_words.tokens(name))
            is_given = meanings.keys() <= self._context.given.values.keys()
            return names_one and all(meanings.values()) and not is_grading and not is_given
        is_placing = any(votes.plain_choice(o) in ("a", "b", "tie") for o in options)
        return names_one or is_placing or (on is None and label_words.is_comparing(name))

    def vote(self, question: FormQuestion, word: str, options: Sequence[str]) -> list[Json]:
        item = self._item
        meaning = option_meanings(question, options, item, self._context).get(word, "")
        if meaning == votes.NONE:
            return self._left_out(question, f"answers {word!r}")
        if not meaning:
            return self.ask_about_options(question, options)
        is_given = word in self._context.given.values
        is_sided = len(item.names) == 2 and meaning != screen_order.other_side(meaning)
        if is_sided and self._is_swapped(word, is_given=is_given):
            meaning = screen_order.other_side(meaning)
        picked = named_reply(meaning, item)
        self._context.words_of(f"(replies picked in {question.name})", *filter(None, [picked]))
        is_losing = bool(picked) and not is_given and self._puts_the_worse_first(question)
        present = [name for name in item.names if name in item.sides]
        if len(present) < 2 or (picked and picked not in present):
            return self._left_out(question, "votes on replies that their record lacks")
        if meaning == "skip":
            return [{"kind": "skip", "shown": present}] if self._is_overall(question) else []
        if not picked:
            judgements = [votes.comparison(meaning, *two) for two in combinations(present, 2)]
        elif is_losing:
            judgements = [lines.first_wins(side, picked) for side in present if side != picked]
        elif len(item.names) == 2:
            judgements = [votes.comparison(meaning, *present)]
        else:
            judgements = [lines.first_wins(picked, side) for side in present if side != picked]
        return self.by_criterion(question, judgements)

    def order(self, question: FormQuestion, ranks: Mapping[str, float]) -> list[Json]:
        """From the places that the judge gave, the first being the lowest."""
        sign = 1 if self._puts_the_worse_first(question) else -1
        return self.ranking(question, {side: sign * rank for side, rank in ranks.items()})

    def ranking(self, question: FormQuestion, scores: Mapping[str, float]) -> list[Json]:
        """A higher score is better."""
        known = {side: score for side, score in scores.items() if side in self._item.sides}
        if len(known) < 2:
            return self._left_out(question, "rankings of fewer than two replies")
        if self._is_overall(question):
            return [lines.ranking(known)]
        judgements = []
        for a, b in combinations(sorted(known, key=lambda side: -known[side]), 2):
            judgements.append(votes.comparison("tie" if known[a] == known[b] else "a", a, b))
        return self.by_criterion(question, judgements)

    def replies_of(self, question: FormQuestion, options: Sequence[str]) -> dict[str, str | None]:
        """The reply that each option of a ranking, or of a multiple-choice question, names."""
        item = self._item
        given = self._context.given.values
        meanings = option_meanings(question, options, item, self._context)
        found = {option: named_reply(meanings[option], item) for option in options}
        by_side = {names.side_of(name) or name: name for name in item.names}
        if by_side.keys() == set(options) and given.keys().isdisjoint(options):
            return dict(by_side)
        return found

    def voting_options(self, question: FormQuestion, labels: Sequence[str]) -> list[str]:
        """Those that are votes, if at least two of them name replies."""
        words = list(map(votes.spelt, labels))
        meanings = option_meanings(question, words, self._item, self._context)
        named = {named_reply(meaning, self._item) for meaning in meanings.values()} - {None}
        return [label for label in labels if meanings[votes.spelt(label)] and len(named) > 1]

    def pairwise(self, question: FormQuestion, choice: str, sides: Sequence[str]) -> list[Json]:
        """A click on one of two replies."""
        if self._puts_the_worse_first(question):
            choice = {"a": "b", "b": "a"}.get(choice, choice)
        judgement = votes.comparison(choice, *sides) | {"shown": list(sides)}
        return self.by_criterion(question, [judgement])

    def by_criterion(self, question: FormQuestion, judgements: list[Json]) -> list[Json]:
        if self._is_overall(question):
            return judgements
        self._context.findings.note(_BY_CRITERION, question.name)
        return [each | {"criterion": question.name} for each in judgements]

    def ask_about_options(self, question: FormQuestion, options: Sequence[str]) -> list[Json]:
        meanings = option_meanings(question, options, self._item, self._context)
        unclear = ", ".join(repr(option) for option in sorted(options) if not meanings[option])
        problem = f"{question.name!r} holds {unclear:.200}, whose meaning is not plain"
        problem += f". {self._how_to_say()}"
        ask(self._context, problem, question.name, is_stray=self.is_understood(question))
        return []

    def is_understood(self, question: FormQuestion) -> bool:
        """Whether the file has answers to it that plainly name different replies."""
        return len(self._context.words_of(f"(replies picked in {question.name})")) > 1

    def _is_swapped(self, word: str, *, is_given: bool) -> bool:
        """Whether the vote's sides are the other way round from the record's two replies."""
        item = self._item
        context = self._context
        given = context.given.columns.get("swapped", ("",))[0]
        if given.startswith(CONSTANT):
            return bool(screen_order.is_swapped(given.removeprefix(CONSTANT), item.names))
        models = [votes.spelt(item.sides.get(name, {}).get("model")) for name in item.names]
        cells = row_cells(item.others, context.source.only_meta)
        others = {cell.path: cell.value for cell in cells}
        for name in mapped(others, "swapped", context):
            value = others.get(name)
            if names_the_worse(name, value) is not None:
                continue
            found = screen_order.is_swapped(value, item.names, models)
            if found is None:
                raise BadInput(f"{name!r} should hold {screen_order.VALUES}, not {value!r:.60}")
            return found
        is_by_place = not is_given and screen_order.is_by_place(word, item.names)
        cell = screen_order.swapping_cell(cells, (), item.names, models)
        if cell and is_by_place and not screen_order.is_bare_flag(cell.value):
            return True
        if cell and screen_order.may_be_by_place(word, item.names) and not context.probing:
            ask(context, screen_order.swap_question(cell.path, item.names))
        is_stated = any(
            screen_order.is_swapped(others[name], item.names, models) is not None
            for name in filter(screen_order.is_order_name, others)
        )
        return is_by_place and not is_stated and item.is_shown_reversed

    def _puts_the_worse_first(self, question: FormQuestion) -> bool:
        """Whether the reply that is picked, or ranked first, is the loser."""
        given = self._context.given.values.get(votes.spelt(question.name))
        if given in votes.VERDICTS:
            return given == "bad"
        texts = question.name, question.title
        words = [word for text in texts for word in label_words.tokens(text)]
        ends = [w not in _WINNING for w in words if w in _WINNING or _LOSING.fullmatch(w)]
        is_disliked = any(map(_asks_for_the_least_liked, texts))
        if ends and not ends[0] and not is_disliked:  # also "from best to worst"
            return False
        if ends and all(ends) and _NEGATING.isdisjoint(words):
            return True
        if ends or is_disliked or "bad" in map(label_words.polarity, texts):
            problem = (
                f"{question.name!r} may ask for the worse reply. With --values, give the question "
                "the meaning good if the reply that it puts first is the better one, or else bad"
            )
            ask(self._context, problem, question.name)
        return False

    def _how_to_say(self) -> str:
        letters = zip(votes.LETTERS, self._item.names, strict=False)
        wins = ", ".join(f"{letter} if {name} wins" for letter, name in letters)
        return f"With --values, give each of its values a meaning: {wins:.300}, tie or both_bad"

    def _is_overall(self, question: FormQuestion) -> bool:
        """A judge has one overall vote on a pair, so several questions cannot each be that."""
        question_words = self._context.words_of("(questions that compare)", question.name)
        return len(question_words) < 2 or label_words.is_overall(question.name)

    def _left_out(self, question: FormQuestion, why: str) -> list[Json]:
        self._context.findings.leave_out(f"{why} ({question.name})")
        return []


def _asks_for_the_least_liked(text: str) -> bool:
    """As "Which do you like least?" does, and "from most to least preferred" does not."""
    words = [word for word in label_words.tokens(re.split(r"[.?(,]", text)[0]) if word != "the"]
    if "to" in words and {"most", "best"} & set(words[: words.index("to")]):
        return False
    return any(
        (one in _NEGATING and _LIKING.fullmatch(other))
        or (_LIKING.fullmatch(one) and other in ("less", "least"))
        for one, other in pairwise(words)
    )
