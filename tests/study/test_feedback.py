import io
import zipfile
from contextlib import ExitStack
from dataclasses import replace

import pytest

from prefdesk.domain.roster import Member
from prefdesk.domain.study.feedback import MAX_CHARACTERS
from prefdesk.errors import BadInput
from prefdesk.formats.write.exporting import ExportOptions, export
from prefdesk.labeling.feedback.own_progress import own_progress
from prefdesk.labeling.feedback.words import item_remark
from prefdesk.labeling.gold import gold_from_answer
from prefdesk.labeling.members import change_members
from prefdesk.store.integrity import find_damage
from prefdesk.store.store import Store
from prefdesk.store.withdrawals import set_withdrawn
from prefdesk.study.feedback import threads
from prefdesk.study.feedback.news import mark_read, unread_news
from prefdesk.study.feedback.returns import return_work, returned_work, take_back_return
from prefdesk.sync.exchange import sync
from support.erasing import SECRET, erase
from support.feedback import SPAN, answer_all, answer_with_mark, sitting, standing, start_study


@pytest.fixture
def study(store):
    start_study(store)
    return store


@pytest.fixture
def apart(tmp_path):
    """The lead's copy, an annotator's, and a function that syncs them."""
    share = tmp_path / "share"
    share.mkdir()
    with ExitStack() as stack:
        lead, own = (stack.enter_context(Store(tmp_path / name, create=True)) for name in "ab")

        def meet():
            for each in (lead, own, lead):
                sync(each, share)

        start_study(lead)
        meet()
        yield lead, own, meet
        assert find_damage(lead) == find_damage(own) == []


def states(store):
    return [each.state for each in returned_work(store)]


def exported_pairs(store):
    stream = io.StringIO()
    export(store, stream, "trl-preference", ExportOptions())
    return len(stream.getvalue().splitlines())


def ask(store, text="Is A right?", name="ann"):
    item = sitting(store, name).current
    return threads.flag_item(store, name, item.task.id, item.ids, "question", text)


def test_a_question_gets_its_reply_and_each_side_is_told(apart):
    lead, own, meet = apart
    flag = ask(own)
    meet()
    assert unread_news(lead, "lea", is_lead=True) == {flag.id: "question"}
    threads.reply(lead, threads.flag_threads(lead)[0], "lea", " Check the sum. ")
    meet()
    (thread,) = threads.flag_threads(own, " ANN")
    assert (thread.state, thread.replies[0].text) == ("replied", "Check the sum.")
    assert threads.flag_threads(own, "bo") == []
    assert unread_news(own, "bo", is_lead=False) == unread_news(lead, "lea", is_lead=True) == {}
    news = unread_news(own, "ann", is_lead=False)
    assert list(news.values()) == ["answered question"]
    mark_read(own, "ann", news)
    assert unread_news(own, "ann", is_lead=False) == {}


def test_a_message_that_crosses_a_reply_still_waits(apart):
    lead, own, meet = apart
    ask(own)
    meet()
    threads.follow_up(own, threads.flag_threads(own)[0], "And B?")
    threads.reply(lead, threads.flag_threads(lead)[0], "lea", "A is.")
    meet()
    assert threads.flag_threads(lead) == threads.flag_threads(own)
    (thread,) = threads.flag_threads(lead)
    assert (thread.state, len(thread.messages)) == ("waiting", 3)
    threads.close(lead, thread, "lea")
    assert threads.flag_threads(lead)[0].state == "replied"


def test_a_reply_says_when_its_letters_differ_from_those_on_show(study):
    session = sitting(study)
    item = session.current
    threads.flag_item(study, "ann", item.task.id, item.ids[::-1], "broken", "")
    threads.reply(study, threads.flag_threads(study)[0], "lea", "A is cut off")
    session.refresh()
    remark = item_remark(session.current, *session.current_feedback)
    assert remark.text.endswith("letters. Its A is B here, its B is A here.) A is cut off")


@pytest.mark.parametrize("text", [" \n", "x" * (MAX_CHARACTERS + 1)], ids=["blank", "long"])
def test_a_blank_or_huge_message_is_refused(study, text):
    with pytest.raises(BadInput):
        ask(study, text)
    task, verdict = answer_with_mark(study)
    with pytest.raises(BadInput):
        return_work(study, task, verdict, "lea", text)
    assert (threads.flag_threads(study), states(study), exported_pairs(study)) == ([], [], 1)


def test_returned_work_trains_only_once_it_is_answered_again(apart):
    lead, own, meet = apart
    task, verdict = answer_with_mark(own)
    session = sitting(own)
    in_hand = session.current.task.id
    meet()
    return_work(lead, task, verdict, "lea", "Read B again")
    assert (exported_pairs(lead), lead.task_data(task).opinions) == (0, [])
    meet()
    session.refresh()
    assert session.current.task.id == in_hand
    session.answer("skip")
    item = session.current
    assert (item.task.id, item.ids, item.answer) == (task, verdict.shown, None)
    assert item.annotation.mark_at((item.ids[0], SPAN)).verdict == "bad"
    remark = item_remark(item, *session.current_feedback)
    assert (remark.text, remark.is_returned) == ("Read B again", True)
    session.answer("b_better")
    meet()
    assert states(lead) == states(own) == ["answered"]
    assert sorted(j.kind for j in standing(lead, task)) == ["mark", "preference"]
    assert exported_pairs(lead) == 1
    session.undo()
    assert states(own) == ["open"]


def test_it_comes_first_in_a_new_sitting_and_keeps_its_batch(study):
    session = sitting(study)
    task = session.current.task.id
    session._entry.batch = "pilot"
    session.answer("tie")
    answer_all(study, "ann")
    return_work(study, task, standing(study, task)[0], "lea", "No ties")
    change_members(study, [Member(name="ann", share=0)])
    session = sitting(study)
    assert session.current.task.id == task
    session.answer("a_better")
    assert ([j.batch for j in standing(study, task)], session.current) == (["pilot"], None)


def test_a_skip_does_not_bring_the_returned_marks_back(study):
    task, verdict = answer_with_mark(study)
    return_work(study, task, verdict, "lea", "Wrong span")
    sitting(study).answer("skip")
    assert [j.kind for j in standing(study, task)] == ["skip"]


def test_changes_to_a_returned_item_survive_a_restart(study):
    task, verdict = answer_with_mark(study)
    return_work(study, task, verdict, "lea", "Wrong span")
    session = sitting(study)
    session.change(replace(session.current.annotation, details=(), note="Removed"))
    annotation = sitting(study).current.annotation
    assert (annotation.details, annotation.note) == ((), "Removed")


def test_a_revision_that_crosses_a_return_stands_and_the_comment_still_arrives(apart):
    lead, own, meet = apart
    task, verdict = answer_with_mark(own)
    meet()
    return_work(lead, task, verdict, "lea", "Read B again")
    session = sitting(own)
    session.open(task, verdict.shown)
    session.answer("tie")
    meet()
    assert [j.choice for j in standing(lead, task)] == ["tie"]
    assert states(lead) == states(own) == ["open"]
    take_back_return(lead, returned_work(lead)[0], "lea")
    assert [getattr(j, "choice", j.kind) for j in standing(lead, task)] == ["tie", "mark"]


def test_a_return_that_two_leads_take_back_restores_the_answer_once(apart):
    lead, other, meet = apart
    task, verdict = answer_with_mark(lead)
    before = [j.model_dump(exclude={"id", "replaces"}) for j in standing(lead, task)]
    return_work(lead, task, verdict, "lea", "A slip")
    meet()
    for each in (lead, other):
        take_back_return(each, returned_work(each)[0], "lea")
    meet()
    for each in (lead, other):
        assert [j.model_dump(exclude={"id", "replaces"}) for j in standing(each, task)] == before
        assert states(each) == ["taken back"]
    assert sitting(other).current.task.id != task
    with pytest.raises(BadInput, match="taken back"):
        take_back_return(lead, returned_work(lead)[0], "lea")


def test_what_cannot_be_returned_is_refused(study):
    task, verdict = answer_with_mark(study)
    gold_from_answer(study, task, verdict, "lea")
    with pytest.raises(BadInput, match="gold"):
        return_work(study, task, verdict, "lea", "No")
    with pytest.raises(BadInput, match="ruling"):
        return_work(study, task, standing(study, task, "lea")[0], "lea", "No")
    task, verdict = answer_with_mark(study)
    change_members(study, [], ["ann"])
    with pytest.raises(BadInput, match="roster"):
        return_work(study, task, verdict, "lea", "No")
    assert states(study) == []


def test_a_return_ends_with_its_task_and_is_erased_with_it(study):
    task, verdict = answer_with_mark(study)
    return_work(study, task, verdict, "lea", SECRET)
    ask(study, SECRET)
    set_withdrawn(study, "task", task, True, "lea")
    assert states(study) == ["withdrawn"] and sitting(study).current.task.id != task
    erase(study, task=task)
    assert (states(study), threads.flag_threads(study)) == ([], [])
    assert not any(SECRET.encode() in p.read_bytes() for p in study.folder.glob("project.db*"))


def test_a_bundle_for_outsiders_has_no_feedback(study, cli, tmp_path):
    return_work(study, *answer_with_mark(study), "lea", SECRET)
    ask(study, SECRET)
    cli("bundle", study.folder, "-o", tmp_path / "out.prefdesk", "--pseudonyms")
    records = zipfile.ZipFile(tmp_path / "out.prefdesk").read("records.jsonl").decode()
    assert "Q0" in records and SECRET not in records and '"ann"' not in records


def test_progress_counts_one_s_own_items(study):
    task, verdict = answer_with_mark(study)
    answer_with_mark(study)
    answer_all(study, "bo")
    progress = own_progress(study, "Ann")
    assert (progress.done, progress.total, progress.today) == (2, 3, 2)
    return_work(study, task, verdict, "lea", "Again")
    assert replace(own_progress(study, "ann"), pace=None) == replace(
        progress, done=1, today=1, pace=None
    )


def test_a_lead_replies_and_returns_by_command(study, cli):
    folder = study.folder
    task, verdict = answer_with_mark(study)
    flag = ask(study, "Why\x1b[2J?")
    assert "\x1b" not in cli("inbox", folder).output
    assert [each["id"] for each in cli("inbox", folder, "--json").json["flags"]] == [flag.id]
    cli("reply", folder, flag.id, status=2)
    assert "no flag" in cli("reply", folder, "nope", "Hi", status=1).output
    replied = cli("reply", folder, flag.id, "Because", "--by", "LEA", "--json").json
    assert (replied["state"], replied["messages"][1]["by"]) == ("replied", "lea")
    cli("return", folder, verdict.id, "nope", "--comment", "Again", status=1)
    assert states(study) == []
    ids = [j.id for j in standing(study, task)]
    (returned,) = cli("return", folder, *ids, "--comment", "Again", "--json").json["returns"]
    assert cli("inbox", folder, "--json").json == {"flags": [], "returns": [returned]}
    cli("return", folder, "--take-back", returned["id"])
    assert (states(study), exported_pairs(study)) == (["taken back"], 1)
