"""A bundle of a project's work under pseudonyms.

Records cannot be changed on their way into a bundle, so it is that of a temporary project, which
is made from a pseudonymised export.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefdesk.formats.read.importing import import_file
from prefdesk.formats.write.exporting import ExportOptions, export
from prefdesk.formats.write.pseudonyms import Pseudonyms
from prefdesk.store.folder.outputs import Outputs
from prefdesk.store.replication import all_records
from prefdesk.store.store import Store
from prefdesk.sync.bundle import write_bundle
from prefdesk.sync.report import SyncReport
from prefdesk.system.progress import Progress, in_stage, no_progress

_APART = "It is a project of its own, without the roster: do not sync it into the original"


def save_pseudonymous_bundle(
    store: Store, path: Path, progress: Progress = no_progress, *, force: bool = False
) -> SyncReport:
    outputs = Outputs(store.folder, "bundle", force)
    with (
        outputs.writing(path, is_empty=not store.clock()) as target,
        _pseudonymous_copy(store, in_stage(progress, "Replacing names")) as (copy, notes),
    ):
        records = all_records(copy.db)
        write_bundle(copy, records, target, in_stage(progress, "Writing"))
    return SyncReport(str(target), sent=len(records), notes=notes)


@contextmanager
def _pseudonymous_copy(store: Store, progress: Progress) -> Iterator[tuple[Store, list[str]]]:
    """Gives the copy, and notes for the user."""
    with tempfile.TemporaryDirectory(prefix="prefdesk-", ignore_cleanup_errors=True) as scratch:
        file = Path(scratch, "export", "pseudonymous.jsonl")
        options = ExportOptions(history=True, pseudonyms=True)
        report = export(store, file, "exchange", options, lambda done, _="": progress(done / 2))
        with Store(Path(scratch, "project"), create=True) as copy:
            if report.lines:
                import_file(copy, file, progress=lambda done, _="": progress((1 + done) / 2))
            names = Pseudonyms(store, lambda: progress(1))
            project_settings = store.project_settings()
            worded = {
                "question": names.text(project_settings.question),
                "guidelines": names.text(project_settings.guidelines),
                "tags": [names.text(tag) for tag in project_settings.tags],
                "rubrics": [names.text(rubric) for rubric in project_settings.rubrics],
                "strengths": [names.text(words) for words in project_settings.strengths],
                "tag_definitions": [
                    {"tag": names.text(each.tag), "text": names.text(each.text)}
                    for each in project_settings.tag_definitions
                ],
                "questions": [
                    each.dump()
                    | {"id": names.text(each.id), "text": names.text(each.text)}
                    | {"choices": [names.text(choice) for choice in each.choices]}
                    for each in project_settings.questions
                ],
            }
            copy.change_settings(name=names.text(store.name), **project_settings.dump() | worded)
            losses = [f"Left out: {loss}" for loss in report.losses()]
            yield copy, [_APART, *losses, *report.name_notes]
