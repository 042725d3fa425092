"""The part of run.db that holds a run's audits: their pairs, reserves and mean rewards."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from prefdesk.runs.state.record import AuditPair, MeanRewards, RunRecord

_AUDIT_REWARDS = "audit_rewards/"  # with a step, a key of the status table
_AUDIT_RESERVE = "audit_reserve/"  # the same
_STAND_IN_VOTES = "stand_in_votes"
MORE_LABELS = "more_labels"  # the kind of event that says why an audit got more pairs
_AUDIT_CLUSTERS = "audit_clusters"


class StandInVote(NamedTuple):
    """The policy's share of an audit pair, by the run's stand-in judge."""

    step: int
    task: str
    outcome: float


class AuditRecord(RunRecord):
    """A run's record, with its audits. Their labels are in the project."""

    def add_audit(
        self,
        pairs: Sequence[AuditPair],
        rewards: MeanRewards | None = None,
        votes: Sequence[StandInVote] = (),
    ) -> None:
        with self.db.writing():
            if rewards:
                self._set({f"{_AUDIT_REWARDS}{pairs[0].step}": list(rewards)})
            self._add_pairs(pairs, votes)

    def add_reserve(self, step: int, size: int) -> None:
        with self.db.writing():
            self._set({f"{_AUDIT_RESERVE}{step}": [0, size]})

    def audit_reserves(self) -> dict[int, range]:
        """By step, the places in an audit's reserve that have not been sent."""
        return {step: range(*ends) for step, ends in self._by_step(_AUDIT_RESERVE).items()}

    def release_reserve(
        self,
        places: Mapping[int, range],
        pairs: Sequence[AuditPair],
        reason: str,
        votes: Sequence[StandInVote] = (),
    ) -> None:
        """Adds the pairs at these places to their audits, unless another process just has."""
        with self.db.writing():
            left = self.audit_reserves()
            if any(left[step].start != some.start for step, some in places.items()):
                return
            for step, some in places.items():
                self._set({f"{_AUDIT_RESERVE}{step}": [some.stop, left[step].stop]})
            self._add_pairs(pairs, votes)
            if pairs:
                self._add_event(max(places), MORE_LABELS, reason)

    def stand_in_votes(self) -> list[StandInVote]:
        stored = self.db.value("SELECT value FROM status WHERE key = ?", (_STAND_IN_VOTES,))
        return [StandInVote(**vote) for vote in json.loads(stored or "[]")]

    def audit_pairs(self) -> list[AuditPair]:
        sql = "SELECT step, task, own, start, lead FROM audits ORDER BY step, n"
        return [AuditPair(*row) for row in self.db.rows(sql)]

    def audit_rewards(self) -> dict[int, MeanRewards]:
        """By step, for the audits whose replies were scored."""
        return {step: MeanRewards(*means) for step, means in self._by_step(_AUDIT_REWARDS).items()}

    def add_audit_clusters(self, clusters: Mapping[str, str]) -> None:
        with self.db.writing():
            self._set({_AUDIT_CLUSTERS: self.audit_clusters() | dict(clusters)})

    def audit_clusters(self) -> dict[str, str]:
        """For audited tasks that are related to others, the name that they share."""
        stored = self.db.value("SELECT value FROM status WHERE key = ?", (_AUDIT_CLUSTERS,))
        return dict(json.loads(stored or "{}"))

    def audited_steps(self) -> list[int]:
        return [step for (step,) in self.db.rows("SELECT DISTINCT step FROM audits ORDER BY 1")]

    def _add_pairs(self, pairs: Sequence[AuditPair], votes: Sequence[StandInVote]) -> None:
        for pair in pairs:
            self.db.execute("INSERT INTO audits VALUES (NULL, ?, ?, ?, ?, ?)", astuple(pair))
        if votes:
            self._set({_STAND_IN_VOTES: [x._asdict() for x in (*self.stand_in_votes(), *votes)]})

    def _by_step(self, prefix: str) -> dict[int, Any]:
        rows = self.db.rows("SELECT key, value FROM status WHERE key GLOB ?", (f"{prefix}*",))
        return {int(key.removeprefix(prefix)): json.loads(value) for key, value in rows}
