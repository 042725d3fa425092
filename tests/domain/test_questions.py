import pytest

from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.errors import BadInput


def question(*choices):
    return ExtraQuestion.parse({"id": "safer", "text": "Which is safer?", "choices": list(choices)})


@pytest.mark.parametrize(
    "choices", [("A", "B"), ("Reply A", "Reply B", "Neither"), ("a is safer", "B is safer", "Tie")]
)
def test_choices_that_name_the_shuffled_sides_are_refused(choices):
    with pytest.raises(BadInput, match="shuffled"):
        question(*choices)


@pytest.mark.parametrize("choices", [("A", "B", "C", "F"), ("A fact", "Both"), ("Left", "Right")])
def test_grades_and_other_words_are_no_sides(choices):
    assert question(*choices).choices == choices
