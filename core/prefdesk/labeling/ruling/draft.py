"""A ruling on one trajectory's grades and marks, or on a pair's criteria, while it is made."""

from collections.abc import Iterable, Mapping

from prefdesk.domain.judgement import Grade, Item, Judgement, Mark, Preference, Retract, Reviewed
from prefdesk.domain.roles import RULING, is_marking
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.domain.votes import PEOPLE
from prefdesk.errors import BadInput
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.gold import gold_items, missing_requests, retract_rulings
from prefdesk.labeling.grading import Grading
from prefdesk.labeling.rubrics import ActiveRubric
from prefdesk.labeling.ruling.storing import as_rulings, item_to_ask
from prefdesk.labeling.writer import stamp
from prefdesk.quality.detail_answers import DetailAnswers, GradeQuestion, JudgeKey, detail_answers
from prefdesk.quality.disputes import shared_batch
from prefdesk.store.store import Store
from prefdesk.system.wording import count


class DetailRuling:
    """The answers as they stand, and what a lead can rule on them.

    The draft is an `Annotation`. Its review says that the marks are ruled on, and not only shown.
    """

    def __init__(self, store: Store, task: str, sides: Item) -> None:
        self._store = store
        self.task_data = store.task_data(task)
        self.sides = [self.task_data.by_id[side] for side in sides]
        found = detail_answers(self.task_data.judgements, store.rubric)
        self.answers = found.get(sides, DetailAnswers(sides))
        self._disputed = self.answers.grade_splits()
        self.marks_differ = bool(self.answers.mark_split(self.task_data.by_id))
        self.rubrics: list[ActiveRubric] = []
        self._cells: dict[GradeQuestion, str] = {}  # the version that the grid shows it in
        self._stored_as: dict[str, str] = {}  # the whole version, for one that is shown in part
        self._find_rubrics()

    @property
    def takes_marks(self) -> bool:
        return len(self.sides) == 1 and bool(self.answers.marks or self.answers.ruled_marks)

    def first_draft(self) -> Annotation:
        """What is ruled already. Else the grades that people agree on, and all their marks."""
        answers = self.answers
        grades = []
        for question, given in answers.grades.items():
            people = [grade for judge, grade in given.items() if judge.origin in PEOPLE]
            is_agreed = not any(question.gap(people[0], other) for other in people)
            if people and is_agreed and not answers.rulings:
                grades.append(people[0])
        marks = answers.ruled_marks or self._all_marks()
        draft = self._draft([*grades, *answers.ruled_grades.values(), *marks])
        is_ruled = bool(answers.ruled_marks) or self.marks_differ
        return draft.reviewed(answers.sides[0], is_ruled)

    def taken_from(self, judge: JudgeKey, draft: Annotation) -> Annotation:
        """The draft with this judge's grades and marks in place of its own, where they gave any."""
        own = self._draft(self.answers.by_judge()[judge])
        has_marks = judge in self.answers.marks
        kept = [j for j in draft.details if not (has_marks and is_marking(j))]
        taken = self._draft([*kept, *own.details])
        return taken.reviewed(self.answers.sides[0], True) if has_marks else taken

    def grading(self, draft: Annotation) -> Grading:
        return Grading(self.rubrics, self.task_data.task, self.sides, draft, len(self.sides) == 2)

    def given(self, rubric: Rubric, criterion: Criterion) -> Mapping[JudgeKey, Judgement]:
        """The answers to one row of the grid."""
        return self.answers.grades.get(GradeQuestion.of(rubric, criterion), {})

    def in_grid_order(self, judgements: Iterable[Judgement]) -> list[Judgement]:
        """Marks come after grades."""
        places: dict[object, int] = {question: n for n, question in enumerate(self._cells)}
        return sorted(judgements, key=lambda each: places.get(self._question(each), len(places)))

    def lacks(self, draft: Annotation) -> str:
        """What keeps it from being stored, as a sentence. Empty if nothing does."""
        wanted = self._wanted(draft)
        if left := self._disputed.keys() - set(map(self._question, wanted)):
            criteria = count(len(left), "criterion", "criteria")
            return f"Still to grade: {criteria} on which people differ."
        if self.marks_differ and not any(map(is_marking, wanted)):
            return "The marks differ, so they need a ruling too."
        return "" if wanted else "Give a grade, or rule on the marks."

    def save(self, draft: Annotation, lead: str, note: str = "", *, gold: bool = False) -> None:
        """In place of the earlier rulings that were made here. The answers keep standing."""
        if problem := self.lacks(draft):
            raise BadInput(problem)
        store = self._store
        task = self.task_data.task.id
        wanted = self._wanted(draft)
        place = next(n for n, each in enumerate(wanted) if not isinstance(each, Mark))
        wanted[place] = wanted[place].model_copy(update={"note": note.strip() or None})
        golden = gold_items(self.task_data)
        item = item_to_ask(self.task_data, self.answers, golden)
        is_gold = gold or (item in golden and any(j.item == item for j in self.answers.rulings))
        answers = [each for own in self.answers.by_judge().values() for each in own]
        shown, batch = (item, None) if is_gold else (self.answers.sides, shared_batch(answers))
        earlier = (j for j in self.answers.rulings if (j.meta or {}).get(RULING) is True)
        store.add_label(
            task,
            *(Retract(**stamp(lead, each)) for each in earlier),
            *as_rulings(store, wanted, lead, shown, batch),
            asks=missing_requests(store, task, shown, gold=is_gold),
        )

    def take_back(self, lead: str) -> None:
        retract_rulings(self._store, self.task_data.task.id, self.answers.rulings, lead)

    def _all_marks(self) -> list[Mark]:
        """Of a region that is marked both ways, the fault."""
        people = (own for judge, own in self.answers.marks.items() if judge.origin in PEOPLE)
        marks: list[Mark] = [each for own in people for each in own if isinstance(each, Mark)]
        return sorted(marks, key=lambda mark: mark.verdict == "bad")

    def _draft(self, judgements: Iterable[Judgement]) -> Annotation:
        """Unsigned copies, the last for each question. Only a ruled mark keeps its note."""
        found: dict[object, Judgement] = {}
        for judgement in judgements:
            is_own = not judgement.id or judgement in self.answers.rulings
            plain = dict.fromkeys(Judgement.model_fields.keys() - {"kind", "origin"})
            plain["note"] = judgement.note if is_own and isinstance(judgement, Mark) else None
            if is_marking(judgement):
                found[judgement.kind, judgement.targets] = judgement.model_copy(update=plain)
            elif (question := self._question(judgement)) in self._cells:
                assert question is not None
                found[question] = judgement.model_copy(
                    update=plain | {"version": self._cells[question]}
                )
        return Annotation(details=tuple(found.values()))

    def _wanted(self, draft: Annotation) -> list[Judgement]:
        has_marks = any(isinstance(each, Reviewed) for each in draft.details)
        grades: list[Judgement] = [
            each.model_copy(update={"version": self._stored_as[each.version]})
            for each in draft.details
            if isinstance(each, Grade | Preference) and each.version
        ]
        grades = self.in_grid_order(grades)
        return [*grades, *(filter(is_marking, draft.details) if has_marks else ())]

    def _question(self, judgement: Judgement) -> GradeQuestion | None:
        if not isinstance(judgement, Grade | Preference):
            return None
        if not (judgement.version and judgement.criterion):
            return None
        rubric = self._store.rubric(self._stored_as.get(judgement.version, judgement.version))
        return GradeQuestion.of(rubric, rubric.criterion(judgement.criterion))

    def _find_rubrics(self) -> None:
        """The newest version that was graded by, and of older ones what it no longer asks."""
        answers = self.answers
        given = [grade for each in answers.grades.values() for grade in each.values()]
        named = {grade.version for grade in (*given, *answers.ruled_grades.values())}
        needed = self._disputed.keys() | answers.ruled_grades.keys()
        own = self._store.rubric_versions(self.task_data.task.id)
        for versions in (*self._store.rubric_versions().values(), *own.values()):
            graded = [(n, each) for n, each in enumerate(versions, 1) if each.version in named]
            for place, (number, rubric) in enumerate(reversed(graded)):
                left = needed - self._cells.keys()
                criteria = [
                    c for c in rubric.criteria if not place or GradeQuestion.of(rubric, c) in left
                ]
                if criteria:
                    part = rubric.model_copy(update={"criteria": tuple(criteria)})
                    self._add(ActiveRubric(part, number, versions[number:][-1:]), rubric)

    def _add(self, shown: ActiveRubric, whole: Rubric) -> None:
        version = shown.rubric.version
        self.rubrics.append(shown)
        self._stored_as[version] = whole.version
        self._cells |= {GradeQuestion.of(whole, c): version for c in shown.rubric.criteria}
