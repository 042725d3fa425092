import pytest

from prefdesk.quality.report import measure
from support.feedback import sitting, start_study

QUESTIONS = [
    {"id": "hard", "text": "How hard?", "choices": ["easy", "hard"]},
    {"id": "has", "text": "It has", "kind": "choices", "choices": ["code", "maths"]},
    {"id": "else", "text": "Anything else?", "kind": "text"},
]


def test_named_choices_have_an_agreement_and_free_text_has_none(store):
    start_study(store, 4)
    hard, has, other = store.change_project_settings({"questions": QUESTIONS}).questions
    for name, said in (("ann", "eehh"), ("bo", "ehhh")):
        session = sitting(store, name)
        while item := session.current:
            n = int(item.task.steps[0].text[1:])
            given = item.annotation.responded(hard, item.ids, (hard.choices[said[n] == "h"],))
            given = given.responded(has, item.ids, ("code", "maths")[: 1 + n % 2])
            session.change(given.responded(other, item.ids, "no"))
            session.answer("tie")
    figures = measure(store).origins["person"].agreement
    found = {each.name: each for each in figures if each.kind == "question"}
    assert list(found) == ["How hard?", "It has: code", "It has: maths"]
    assert (found["How hard?"].units, found["How hard?"].agree) == (4, 0.75)
    assert found["How hard?"].alpha == pytest.approx(1 - (2 / 8) / (2 * 3 * 5 / (8 * 7)))
    assert (found["It has: code"].alpha, found["It has: maths"].alpha) == (None, 1)
