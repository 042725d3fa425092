"""How the study was run: its batches, teaching and feedback, and the labels that do not count."""

from collections import Counter
from collections.abc import Iterator

from prefdesk.domain.study.batch import BatchTask, StudyBatch
from prefdesk.domain.study.feedback import FLAG_REASONS
from prefdesk.quality.words import NOTHING
from prefdesk.report.context import ReportContext, day_of
from prefdesk.report.html import Html, facts, note, table, titled
from prefdesk.report.sections.agreement import BRIEF_TITLES, brief_agreement
from prefdesk.store.queries.exclusions import count_exclusions
from prefdesk.study.feedback.returns import returned_work
from prefdesk.study.feedback.threads import flag_threads
from prefdesk.study.teaching.practice import PracticeRecord, percent
from prefdesk.system.wording import count

_PRACTICE = {"closed": "closed", "optional": "optional", "required": "required before labelling"}


def batches_section(context: ReportContext) -> Iterator[Html]:
    batches = context.store.batches().all
    if not batches:
        return
    taken = {(event.subject, event.task) for event in context.store.events.of(BatchTask)}
    sizes = Counter(batch for batch, _ in taken)
    rows = [
        [
            context.names.text(batch.name) + (" (kept out of training)" if batch.is_pilot else ""),
            day_of(batch.at),
            batch.state,
            f"{sizes[batch.id]:,}",
            str(batch.overlap),
            f"{_people(context, batch):,}",
            f"{context.labels.in_batch[batch.id]:,}",
            *brief_agreement(context, context.labels.batches.get(batch.id)),
        ]
        for batch in batches
    ]
    titles = ["Batch", "Made", "State", "Tasks", "Overlap", "People", "Labels", *BRIEF_TITLES]
    yield table(titles, rows)
    yield note("People are those who answered. The other sections count all batches together.")


def _people(context: ReportContext, batch: StudyBatch) -> int:
    gathered = context.labels.batches.get(batch.id)
    panel = gathered.panels.get("person") if gathered else None
    return sum(pace.items > 0 for pace in panel.paces.values()) if panel else 0


def teaching_section(context: ReportContext) -> Iterator[Html]:
    record = PracticeRecord(context.store)
    if examples := record.syllabus.examples:
        yield facts([("Worked examples", f"{len(examples):,}")])
    yield from _practice(context, record)
    threads = flag_threads(context.store)
    flags = Counter(thread.flag.reason for thread in threads)
    waiting = Counter(thread.flag.reason for thread in threads if thread.state == "waiting")
    rows = [[FLAG_REASONS[x], f"{n:,}", f"{waiting[x]:,}"] for x, n in flags.most_common()]
    yield titled("Flags and questions", table(["Reason", "Flags", "Waiting for a reply"], rows))
    states = Counter(each.state for each in returned_work(context.store))
    yield titled("Returned work", facts((x.capitalize(), f"{n:,}") for x, n in states.items()))


def _practice(context: ReportContext, record: PracticeRecord) -> Iterator[Html]:
    standings = record.standings()
    if not record.syllabus.practice and not any(each.results for each in standings):
        return
    rules = record.rules
    about = [
        ("The round is", _PRACTICE[rules.mode]),
        ("Items", f"{len(record.syllabus.practice):,}"),
        ("Pass mark", f"{rules.pass_mark}%"),
    ]
    rows = [
        [
            context.names.judge(each.name),
            each.state,
            f"{each.rounds_done:,}",
            f"{percent(each.results[0].score)}%" if each.results else NOTHING,
            NOTHING if each.best is None else f"{percent(each.best)}%",
        ]
        for each in standings
    ]
    titles = ["Annotator", "Result", "Rounds", "First score", "Best score"]
    yield titled("Practice", facts(about), table(titles, sorted(rows)))


def exclusions_section(context: ReportContext) -> Iterator[Html]:
    store = context.store
    found = count_exclusions(store)
    in_pilots = sum(context.labels.in_batch[batch] for batch in store.batches().pilots)
    everything, training = "This report, training and exports", "Training"
    rows = [
        ("Erased", found.erased_tasks, "task", everything),
        ("Withdrawn", found.withdrawn_tasks, "task", everything),
        ("Withdrawn", found.withdrawn_imports, "import", everything),
        ("Retracted, undone or returned", found.retracted, "label", everything),
        ("Replaced by a later answer", found.replaced, "label", everything),
        ("Given in a pilot", in_pilots, "label", training),
        ("In the excluded split", context.data.total("excluded"), "task", "Training and testing"),
    ]
    cells = [[why, count(number, noun), where] for why, number, noun, where in rows if number]
    if cells:
        yield table(["Why", "What", "Left out of"], cells)
        yield note("Time spent still counts work that was withdrawn, retracted or replaced.")
