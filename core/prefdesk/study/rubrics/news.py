"""What people are told about rubrics. It is asked after every sync, so it parses no rubric."""

from prefdesk.domain.roster import Roster, name_key
from prefdesk.domain.study.rubric_review import RubricRequest, RubricRequestEnd
from prefdesk.store.store import Store

# Submissions, named `s`, that have not been revised and whose task is there.
_CURRENT = """s.kind = 'rubric submission'
    AND (s.task IS NULL OR EXISTS (SELECT 1 FROM live_tasks WHERE id = s.task))
    AND json_extract(s.body, '$.id') NOT IN (
        SELECT subject FROM live_events WHERE kind = 'rubric submission' AND subject NOT NULL)"""


def is_asked(request: RubricRequest, roster: Roster, name: str) -> bool:
    if request.people:
        return name_key(name) in map(name_key, request.people)
    member = roster.find(name)
    return not roster or bool(member and member.share)


def rubric_news_for_writer(store: Store, name: str) -> dict[str, str]:
    """Open requests, and rubrics that were returned or rejected."""
    sql = f"""SELECT json_extract(body, '$.id'), json_extract(body, '$.decision') || ' rubric'
              FROM live_events WHERE kind = 'rubric review'
              AND json_extract(body, '$.decision') IN ('returned', 'rejected') AND subject IN (
                  SELECT json_extract(s.body, '$.id') FROM live_events AS s WHERE {_CURRENT}
                  AND name_key(json_extract(s.body, '$.by')) = ?)"""
    ended = {end.subject for end in store.events.of(RubricRequestEnd)}
    requests = (each for each in store.events.of(RubricRequest) if each.id not in ended)
    asked = {r.id: "rubric request" for r in requests if is_asked(r, store.roster(), name)}
    return asked | dict(store.db.rows(sql, (name_key(name),)))


def rubric_news_for_lead(store: Store, _: str) -> dict[str, str]:
    reviewed = "SELECT subject FROM live_events WHERE kind = 'rubric review' AND subject NOT NULL"
    sql = f"""SELECT json_extract(s.body, '$.id') FROM live_events AS s WHERE {_CURRENT}
              AND json_extract(s.body, '$.id') NOT IN ({reviewed})"""
    return {submission: "submitted rubric" for (submission,) in store.db.rows(sql)}
