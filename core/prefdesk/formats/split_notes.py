"""What an import tells the user about splits."""

from collections import Counter
from collections.abc import Iterator

from prefdesk.store.assigning import Conflict
from prefdesk.wording import count

HELD_OUT = (
    "Held out for testing, as the name says, and never trained on. If that is not meant, withdraw "
    "this import and repeat it with --map split==auto"
)
_CONFLICTS = {
    Conflict.LEAKED: (
        "{tasks} of the test or audit split turned out to be related to training tasks. Each "
        "keeps its split, but is no longer counted in a figure or trained on"
    ),
    Conflict.EXCLUDED: (
        "{tasks} can be neither trained on nor tested on: the source holds each out, but it or a "
        "related task was already in training"
    ),
    Conflict.OVERRULED: (
        "{tasks} did not get the split that the file gives, since each stays in the split that "
        "it had, or goes with a related task"
    ),
}


def conflict_notes(conflicts: Counter[Conflict]) -> Iterator[str]:
    for conflict, sentence in _CONFLICTS.items():
        if conflicts[conflict]:
            yield f"Split conflict: {sentence.format(tasks=count(conflicts[conflict], 'task'))}"
