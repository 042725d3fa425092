import pytest

from prefdesk.domain.judgement import Edit, Grade, Mark, Preference, Ranking, Reviewed
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.region import Region
from prefdesk.domain.task import Task
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.teaching.scoring import score_answer
from support.team import add


@pytest.fixture
def sides(store):
    add(store, {"prompt": "Q", "trajectories": [{"text": letter * 100} for letter in "abc"]})
    return store.task_data(Task("Q").id).trajectories


def scored(sides, right, given):
    return score_answer(
        Annotation.of(right), Annotation.of(given), sides, lambda _: None, ProjectSettings()
    )


def bad(side, start, end):
    return Mark(on=side.id, verdict="bad", region=Region(step=0, span=(start, end)))


def test_a_preference_counts_by_its_winner_whatever_its_strength_or_order(sides):
    a, b = (side.id for side in sides[:2])
    right = [Preference(a=a, b=b, choice="a", strength=2)]
    assert scored(sides[:2], right, [Preference(a=b, b=a, choice="b", strength=1)]).share == 1
    wrong = scored(sides[:2], right, [Preference(a=a, b=b, choice="tie")])
    assert (wrong.share, wrong.misses) == (0, ["You answered “Tie”."])


def test_a_ranking_counts_by_its_pairs(sides):
    a, b, c = ((side.id,) for side in sides)
    given = [Ranking(order=(b, a, c))]
    assert scored(sides, [Ranking(order=(a, b, c))], given).share == pytest.approx(2 / 3)


def test_the_verdict_and_the_grades_weigh_alike(sides):
    def answer(*values):
        on = sides[0].id
        grades = [
            Grade(on=on, rubric="r", criterion=f"Q{n}", value=v) for n, v in enumerate(values)
        ]
        return [Mark(on=on, verdict="good"), *grades]

    score = scored(sides[:1], answer(1, 2, 3, 4), answer(1, 2, 1))
    assert (score.share, len(score.misses)) == (0.75, 2)


@pytest.mark.parametrize(
    ("spans", "share"),
    [([(12, 22)], 1), ([(0, 100)], 0), ([], 0), ([(10, 20), (50, 60)], 2 / 3), ([(19, 30)], 0)],
)
def test_a_mark_counts_near_its_place_and_marking_everything_does_not(sides, spans, share):
    given = [bad(sides[0], *span) for span in spans]
    assert scored(sides, [bad(sides[0], 10, 20)], given).share == pytest.approx(share)


def test_marks_count_against_one_only_where_the_lead_looked(sides):
    right = [Reviewed(on=sides[0].id)]
    assert scored(sides, right, [bad(sides[1], 0, 5)]).share == 1
    assert scored(sides, right, [bad(sides[0], 0, 5)]).share == 0


def test_a_correction_counts_whatever_its_words(sides):
    right = [Edit(on=sides[0].id, text="one")]
    assert scored(sides[:1], right, [Edit(on=sides[0].id, text="other")]).share == 1
    assert scored(sides[:1], right, [Mark(on=sides[0].id, verdict="good")]).share == 0
