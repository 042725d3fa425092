"""Writing the exchange format, which holds everything."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prefdesk.formats.writers.selection import Selection
from prefdesk.model.case import Case
from prefdesk.model.content import Json
from prefdesk.model.judgement import Judgement
from prefdesk.model.task import MediaMap, merge_details


def write_exchange(selection: Selection) -> Iterator[Json]:
    for rubric in selection.store.rubrics():
        yield {"rubric": rubric.rubric, "version": rubric.version} | rubric.dump()
    for case in selection.cases():
        yield case_line(case, selection.media)


def case_line(case: Case, media: MediaMap) -> Json:
    twins: dict[str, str] = {}
    judgements = [_without_repeats(judgement, twins).dump() for judgement in case.judgements]
    trajectories = [
        {"id": name} | case.by_id[of].map_media(media).body | _origins(case.by_id[of].details)
        for name, of in ({name: name for name in case.by_id} | twins).items()
    ]
    requests = [{"id": request.id} | request.dump() for request in case.requests]
    return (
        case.task.map_media(media).body
        | _details(case.task.details)
        | {"trajectories": trajectories, "judgements": judgements}
        | ({"requests": requests} if requests else {})
    )


def _details(details: Sequence[Json]) -> Json:
    merged = merge_details(details)
    others = [fields for fields in details if not fields.items() <= merged.items()]
    return merged | ({"also": others} if others else {})


def _origins(places: Sequence[Json]) -> Json:
    """Never merged: one place's model and another's run would name a third that never was."""
    first, *later = places or [{}]
    others = [fields for fields in later if not fields.items() <= first.items()]
    return first | ({"also": others} if others else {})


def _without_repeats(judgement: Judgement, twins: dict[str, str]) -> Judgement:
    """Equal replies are stored once, but a line must give each side of a comparison its own id."""
    if len(set(judgement.targets)) == len(judgement.targets):
        return judgement
    seen: Counter[str] = Counter()

    def name(trajectory: str) -> str:
        seen[trajectory] += 1
        if seen[trajectory] == 1:
            return trajectory
        twin = f"{trajectory}-{seen[trajectory]}"
        twins[twin] = trajectory
        return twin

    renamed = judgement.model_copy(update={"shown": None}).rename(name)
    return renamed.model_copy(update={"shown": judgement.shown})
