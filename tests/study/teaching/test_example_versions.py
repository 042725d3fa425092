from prefdesk.store.queries.form_versions import current_form, form_versions, labels_by_form
from prefdesk.study.teaching.editing import remove_item
from support.erasing import erase
from support.feedback import sitting
from support.teaching import make_team, teach


def test_labels_record_the_worked_examples_that_they_were_made_under(store):
    make_team(store)
    first = current_form(store)
    teach(store, "Q1")
    assert current_form(store) == first
    session = sitting(store)
    session.answer("tie")
    for why in ("A is true.", "A is true and kind.", "A is true and kind."):
        example = teach(store, "Q0", "example", why)
        session.refresh()
        session.answer("tie")
    versions = form_versions(store)
    assert [labels_by_form(store)[each.id] for each in versions] == [1, 1, 2]
    assert versions[-1].id == current_form(store)
    remove_item(store, "lead", example)
    assert current_form(store) == first
    erase(store, task=example.task)
    assert form_versions(store) == versions
