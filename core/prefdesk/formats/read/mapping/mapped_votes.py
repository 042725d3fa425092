"""A row's judgements, from the columns that a mapping names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.domain.roster import name_key
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.row import BadCell
from prefdesk.formats.read.layouts import lines
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.layouts.context import LayoutContext, Unclear
from prefdesk.formats.read.layouts.datasets.model_ratings import by_a_model
from prefdesk.formats.read.mapping import criteria, measures, orders, screen_order, votes
from prefdesk.formats.read.mapping.column_map import Found
from prefdesk.formats.read.mapping.mapped_judges import about_judge
from prefdesk.formats.read.mapping.score_cells import scale_of, score_in
from prefdesk.formats.read.mapping.vote_advice import model_or_side_question
from prefdesk.formats.read.names import is_models_vote, names_a_model
from prefdesk.formats.read.qualifiers.cells import row_cells
from prefdesk.formats.read.qualifiers.worse_side import names_the_worse
from prefdesk.system.wording import count

_GRADES = "Imported grades"
_MAY_BE_A_RANK = "A higher score wins. If a lower one should, map this column as a rank"


@dataclass(frozen=True)
class MappedReply:
    """One reply of a row, with the column that it came from."""

    id: str
    column: str
    content: Any  # None where the row has no reply in this place
    model: str | None = None


def _is_quoted(reply: Any, vote: Any) -> bool:
    """Whether a vote is the reply's own text, as a form records it."""
    if not isinstance(reply, str) or not isinstance(vote, str) or votes.is_absent(vote.lower()):
        return False
    return vote.split() == reply.split()


class MappedVotes:
    """Reads one row's votes, rankings, thumbs, grades and scores."""

    def __init__(
        self, found: Found, row: Json, sides: Sequence[MappedReply], context: LayoutContext
    ) -> None:
        self._found = found
        self._row = row
        self._sides = sides
        self._context = context
        self._scores: list[Json] = []

    @cached_property
    def models(self) -> list[str | None]:
        columns = self._found.get("model", ())
        if len(columns) == 1 and not isinstance(one := columns[0].get(self._row), list):
            named = [one] * len(self._sides)
        else:
            named = next(iter(self._spread("model")), ("", [s.model for s in self._sides]))[1]
        return [None if name in (None, "") else str(name).strip() for name in named]

    def judgements(self, made: Mapping[str, Json]) -> list[Json]:
        """`made` has the trajectories, by their ids."""
        if not made:
            return []
        first = next(iter(made.values()))
        plain = [lines.first_wins("chosen", "rejected")] if "chosen" in self._found else []
        judgements = [*self._votes(), *self._listed_order()]
        if criterion := self._criterion:
            plain = list(criteria.compared_on(criterion, plain))
            judgements = [*criteria.compared_on(criterion, judgements), *self._grades_on(criterion)]
        else:
            judgements += [*self._orders(), *self._thumbs(), *self._grades()]
        plain += [*self._steps(first), *self._faults(first)]
        return [each | self._about() for each in plain] + judgements

    def lone_scores(self) -> list[Json]:
        """To be ranked among those of the prompt's other rows."""
        return self._scores

    def rubrics(self) -> list[Json]:
        if self._criterion:
            is_graded = self._found.keys() & criteria.GRADED
            is_rank = "rank" in self._found
            return [criteria.rubric(self._criterion, is_rank, self._context)] if is_graded else []
        graded = [
            {"id": name, "text": name, "scale": scale_of(name, self._context)}
            | ({"weight": 0} if measures.is_lower_better(name) else {})
            for name, _ in self._spread("grade")
        ]
        return [{"rubric": _GRADES, "criteria": graded}] if graded else []

    @cached_property
    def _criterion(self) -> str:
        """Empty where the row's judgements are overall ones."""
        columns = self._found.get("criterion")
        return criteria.criterion_in(columns[0].get(self._row), self._context) if columns else ""

    def _grades_on(self, criterion: str) -> Iterator[Json]:
        context = self._context
        for field in criteria.GRADED:
            sets = self._spread(field)
            for place, (name, values) in enumerate(sets):
                about = self._about(place, [name for name, _ in sets])
                for on, value in self._each(values):
                    if field == "verdict":
                        number = criteria.POINTS.get(context.verdict(name, value))
                    else:
                        number = context.number(name, value)
                    if number is not None:
                        yield criteria.grade(on, criterion, number, context) | about

    def _about(self, place: int = 0, names: Sequence[str] = ("",)) -> Json:
        """Several columns of votes are several judges, named by them."""
        about = about_judge(self._found, self._row, self._context, place, len(names))
        if not self._found.keys() & {"by", "origin"} and names_a_model(names[place]):
            about |= by_a_model(self._context)
        return ({"by": names[place]} if len(set(names)) > 1 else {}) | about

    def _spread(self, field: str) -> list[tuple[str, list[Any]]]:
        """Sets of values with one for each reply: from a column for each, or a list in a column."""
        cells = [(column.name, column.get(self._row)) for column in self._found.get(field, ())]
        size = len(self._sides)
        if size > 1 and len(cells) == size and all(len(as_items(v)) < 2 for _, v in cells):
            name = measures.shared_name([name for name, _ in cells]) or field
            return [(name, [value for _, value in cells])]
        if 1 < size < len(cells) and all(len(as_items(v)) < 2 for _, v in cells):
            values = dict(cells)
            found = measures.by_measure(tuple(values), tuple(side.column for side in self._sides))
            if len(found) * size == len(cells):
                return [(name, [values[each] for each in some]) for name, some in found.items()]
        sets = []
        for name, value in cells:
            if isinstance(value, dict):
                items = [value.get(side.id) for side in self._sides]
            else:
                items = as_items(value) or [None] * size
            if len(items) != size:
                replies = count(size, "reply", "replies")
                raise BadCell(name, f"has {count(len(items), 'value')} for {replies}")
            sets.append((name, items))
        return sets

    def _each(self, values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        pairs = zip(self._sides, values, strict=True)
        return ((side.id, value) for side, value in pairs if side.content is not None)

    def _votes(self) -> Iterator[Json]:
        columns = self._found.get("choice")
        if not columns:
            return
        if len(self._sides) < 2:
            raise BadCell(columns[0].name, "is a vote, and the row has only one reply")
        cells = [(column.name, as_items(column.get(self._row)) or [None]) for column in columns]
        if len(self._sides) == 2:  # then a list holds several judges' votes
            cells = [(name, [vote]) for name, some in cells for vote in some]
        pairs = list(combinations(self._sides, 2))
        for place, (name, some) in enumerate(cells):
            if len(some) not in (1, len(pairs)):
                raise BadCell(name, f"has {len(some)} votes for {len(pairs)} pairs of replies")
            for vote, sides in zip(some, pairs if len(some) > 1 else [self._sides], strict=True):
                for judgement in self._vote(name, vote, sides, place):
                    about = self._about(place, [name for name, _ in cells])
                    yield judgement | self._origin_of(name, vote) | about

    def _origin_of(self, column: str, vote: Any) -> Json:
        if self._found.keys() & {"by", "origin"}:
            return {}
        is_models = is_models_vote(column, votes.spelt(vote), map(votes.spelt, self.models))
        return by_a_model(self._context) if is_models else {}

    def _vote(self, column: str, vote: Any, sides: Sequence[MappedReply], judge: int) -> list[Json]:
        word = votes.spelt(vote)
        models = list(map(votes.spelt, self.models)) if len(sides) == len(self._sides) else []
        is_a_name = word not in self._context.given.values and not word.isdecimal()
        names = [side.column for side in sides] if len(sides) == len(self._sides) else ()
        quoted = [n for n, side in enumerate(sides) if _is_quoted(side.content, vote)]
        if word and is_a_name and models.count(word) == 1:
            choice: str | None = votes.LETTERS[models.index(word) :][:1]
            question = model_or_side_question(column, word, names, models)
            if question and not self._context.unlabeled:
                raise Unclear(question)
        elif len(quoted) == 1 and is_a_name and not votes.plain_choice(word, names):
            choice = votes.LETTERS[quoted[0] :][:1]
        else:
            is_given = any(votes.flagged_side(column, w, names) for w in self._context.given.values)
            side = "" if is_given else votes.flagged_side(column, word, names)
            # The letter is a side of the mapping, whatever the replies' columns are called.
            choice = self._context.choice(column, side or vote, ("a", "b") if side else names)
            if choice and self._is_swapped(names, models, judge):
                choice = screen_order.other_side(choice)
            elif choice and choice != screen_order.other_side(choice):
                self._ask_if_shuffled(word, names, models)
        ids = [side.id for side in sides if side.content is not None]
        if not choice:
            return []
        if len(ids) == len(sides) == 2 and choice in votes.CHOICES:
            return [votes.comparison(choice, *ids)]
        if choice == "skip":
            return [{"kind": "skip", "shown": ids}]
        if choice in ("tie", "both_bad"):
            return [votes.comparison(choice, *two) for two in combinations(ids, 2)]
        place = votes.LETTERS.index(choice[0])
        if place >= len(sides) or sides[place].content is None:
            raise BadCell(column, f"holds {vote!r:.60}, and the row has no such reply")
        return [lines.first_wins(sides[place].id, each) for each in ids if each != sides[place].id]

    def _is_swapped(self, replies: Sequence[str], models: Sequence[str], judge: int) -> bool:
        """Each judge of the row may have a column of its own, or an item of a list."""
        columns = self._found.get("swapped")
        if not columns:
            return False
        if len(self._sides) != 2:
            raise BadCell(columns[0].name, "can swap only two replies")
        values = [column.get(self._row) for column in columns]
        if None in columns[0].keys:
            values = values[0] or [None]
        if 1 < len(values) <= judge:
            raise BadCell(columns[0].name, "has fewer values than the row has votes")
        value = values[judge if len(values) > 1 else 0]
        if names_the_worse(columns[0].name, value) is not None:
            return False  # the qualifiers turn such a vote
        found = screen_order.is_swapped(
            screen_order.as_order(columns[0].name, value), replies, models
        )
        if found is None:
            raise BadCell(columns[0].name, f"should hold {screen_order.VALUES}, not {value!r:.60}")
        return found

    def _ask_if_shuffled(self, word: str, replies: Sequence[str], models: Sequence[str]) -> None:
        """Stops at a vote for one side, if a column that is not mapped may turn it round."""
        if "swapped" in self._found or len(replies) != 2 or self._context.probing:
            return
        cells = row_cells(self._row, self._context.source.only_meta)
        cells = [cell for cell in cells if screen_order.is_order_name(cell.path)]
        if not cells or not screen_order.may_be_by_place(word, replies):
            return
        read = {column.name for some in self._found.values() for column in some}
        if found := screen_order.swapping_cell(cells, read, replies, models):
            leaf = f".{found.path.rpartition('.')[2]}"
            of_judges = dict.fromkeys(cell.path for cell in cells if cell.path.endswith(leaf))
            is_each = len(of_judges) == len(self._found["choice"])
            column = ",".join(of_judges) if is_each else found.path
            raise Unclear(screen_order.swap_question(column, replies))

    def _listed_order(self) -> Iterator[Json]:
        for column in self._found.get("order", ()):
            replies = [side.column for side in self._sides]
            models = list(map(votes.spelt, self.models))
            try:
                tiers = orders.places_in(column.get(self._row), replies, models)
            except BadInput as error:
                raise BadCell(column.name, str(error)) from None
            ranks = {place: rank for rank, tier in enumerate(tiers) for place in tier}
            ranked = self._each([ranks.get(place) for place in range(len(replies))])
            scores = {on: -rank for on, rank in ranked if rank is not None}
            if len(scores) > 1:
                yield lines.ranking(scores) | self._about()
            elif scores:
                self._context.findings.leave_out("rankings of fewer than two replies")

    def _orders(self) -> Iterator[Json]:
        for field, sign in (("score", 1), ("rank", -1)):
            sets = self._spread(field)
            for place, (name, values) in enumerate(sets):
                if field == "score" and measures.is_lower_better(name):
                    self._context.findings.note(_MAY_BE_A_RANK, name)
                numbers = {on: score_in(name, v, self._context) for on, v in self._each(values)}
                scores = {on: sign * n for on, n in numbers.items() if n is not None}
                about = self._about(place, [name for name, _ in sets])
                if len(self._sides) == 1:
                    if "by" in about:  # one judge's rows are ranked together, however it is typed
                        key = ("judge", name_key(about["by"]))
                        about["by"] = self._context.cache.setdefault(key, about["by"])
                    self._scores += [{"on": on, "value": v} | about for on, v in scores.items()]
                elif len(scores) > 1:
                    yield lines.ranking(scores) | about

    def _thumbs(self) -> Iterator[Json]:
        sets = self._spread("verdict")
        for place, (name, values) in enumerate(sets):
            for on, value in self._each(values):
                if verdict := self._context.verdict(name, value):
                    yield lines.mark(on, verdict) | self._about(place, [name for name, _ in sets])

    def _grades(self) -> Iterator[Json]:
        for name, values in self._spread("grade"):
            for on, value in self._each(values):
                number = score_in(name, value, self._context)
                if number is not None:
                    self._context.scale_of(name, number)
                    grade = {"kind": "grade", "on": on, "rubric": _GRADES, "criterion": name}
                    yield grade | {"value": number} | self._about()

    def _steps(self, side: Json) -> Iterator[Json]:
        """The steps before the first wrong one are good, and those after it are unknown."""
        for column in self._found.get("mistake", ()):
            size = len(side.get("messages", " "))
            wrong = self._context.number(column.name, column.get(self._row))
            if wrong is not None and wrong not in range(-1, size):
                raise BadCell(
                    column.name, f"holds {wrong}, and the steps count from 0 to {size - 1}"
                )
            for step in range(size if wrong in (None, -1) else int(wrong or 0) + 1):
                yield lines.mark(side["id"], "bad" if step == wrong else "good", {"step": step})

    def _faults(self, side: Json) -> Iterator[Json]:
        """In the row's first reply."""
        found = self._found
        number = self._context.number
        starts, ends, tags = (
            as_items(found[field][0].get(self._row)) if field in found else []
            for field in ("start", "end", "tag")
        )
        if len(starts) != len(ends):
            raise BadInput(f"has {len(starts)} starts of faults but {len(ends)} ends")
        for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
            span = [number(found["start"][0].name, start), number(found["end"][0].name, end)]
            tag = tags[place] if place < len(tags) else None
            yield lines.mark(side["id"], "bad", {"step": 0, "span": span}, tag and str(tag))
        for column in found.get("correction", ()):
            text = column.get(self._row)
            if text and text != side.get("text"):
                last = len(side.get("messages", " ")) - 1
                yield {"kind": "edit", "on": side["id"], "step": last, "text": text}
