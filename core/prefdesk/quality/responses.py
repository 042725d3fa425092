"""The values that responses to the form's extra questions give for agreement."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from prefdesk.domain.judgement import Judgement, Response
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.quality.agreement import Scale


class ResponseScales:
    """A question of one choice is a nominal scale. In one of several, each choice is yes or no."""

    def __init__(self, questions: Sequence[ExtraQuestion]) -> None:
        self._questions = {question.id: question for question in questions}
        self._codes: dict[Hashable, int] = {}

    def values(self, judgements: Iterable[Judgement]) -> Iterator[tuple[Response, Scale, int]]:
        """Of one task's judgements, oldest first. A named judge's last response counts."""
        last = {
            (each.by or n, each.item, each.question): each
            for n, each in enumerate(judgements)
            if isinstance(each, Response) and each.choices
        }
        for response in last.values():
            chosen = frozenset(response.choices or ())
            key = response.question
            question = self._questions.get(key)
            if question and question.kind == "choices":
                for choice in question.choices:
                    scale = Scale("question", f"{question.text}: {choice}", "item", variant=key)
                    yield response, scale, int(choice in chosen)
            else:  # one that has left the form goes by its id
                scale = Scale("question", question.text if question else key, "item", variant=key)
                yield response, scale, self._codes.setdefault(chosen, len(self._codes))
