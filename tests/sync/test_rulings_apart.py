import pytest

from prefdesk.sync.exchange import sync
from quality.details import MILLION, SYDNEY, counted, faults, rule_as, task
from support.team import add


@pytest.mark.parametrize("other_lead", ["lead", "second-lead"])
def test_of_two_rulings_on_marks_one_holds_whole_on_every_copy(team, share, other_lead):
    a, b = team
    add(a, task(faults("ann", SYDNEY), faults("bo", MILLION)))
    for store in (a, b):
        sync(store, share)
    dispute = rule_as(a, "ann")
    rule_as(b, "bo", other_lead)
    for store in (a, b, a):
        sync(store, share)
    assert counted(a) == counted(b)
    assert counted(a) in (
        [("lead", SYDNEY), ("lead", "reviewed")],
        [(other_lead, MILLION), (other_lead, "reviewed")],
    )
    assert len(a.task_data(dispute.task).judgements) == 8
