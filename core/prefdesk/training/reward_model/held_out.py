"""Trying a trained model on the held-out labels, for its report card."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

import torch

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.judgement import Grade
from prefdesk.domain.media_kinds import TIMED_READS
from prefdesk.domain.reference import references
from prefdesk.domain.region import Region
from prefdesk.domain.task import Trajectory
from prefdesk.rewards.evaluation import card
from prefdesk.rewards.evaluation.first_error import (
    first_error_figures,
    first_errors,
    likeliest_first,
)
from prefdesk.rewards.evaluation.probes import PROBES, Probed
from prefdesk.rewards.lexical_features import word_f1
from prefdesk.stats.accuracy import accuracy
from prefdesk.targets.label_targets import OVERALL, Segment
from prefdesk.targets.labels import judgement_count
from prefdesk.training.reward_model.dataset import RewardDataset
from prefdesk.training.reward_model.encoders.audio import mean_power
from prefdesk.training.reward_model.filler.detector import Filler, FillerDetector
from prefdesk.training.reward_model.fitting import fit

_PROBED_REPLIES = 30
_MAX_SCORED_BY_UNIT = 400
_CURVE_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


class HeldOutEvaluation:
    """The figures of a reward model on the test split, beside those of untrained baselines."""

    def __init__(self, dataset: RewardDataset) -> None:
        """Make it before the backbone is tuned."""
        self._dataset = dataset
        self._labels = dataset.labels
        self.pairs = card.decided(self._labels.test)
        wholes = (e.label_target for e in self._labels.test if e.label_target.first.is_whole)
        self.sides = list(
            dict.fromkeys(side for label_target in wholes for side in label_target.sides)
        )
        # Characters of text, and seconds of a clip. Images have no length, which leaves chance.
        timed = self._labels.reads in TIMED_READS
        self.lengths = {
            side: dataset.encoded[side].positions[-1, 1]
            if timed
            else self._labels.replies[side].length
            for side in self.sides
        }
        self._frozen_rows = dataset.whole_rows(self.sides, frozen=True) if self.sides else None
        self._has_reference = torch.tensor(
            [dataset.encoded[side].has_reference for side in self.sides],
            dtype=torch.bool,
            device=dataset.encoder.device,
        )
        self._is_whole = torch.ones_like(self._has_reference)
        self.baselines = self._baselines()

    def _baselines(self) -> dict[str, card.Scores]:
        """The scores of each untrained rule that applies, by its key in the report."""
        labels = self._labels
        head = self._dataset.model.head
        found: dict[str, card.Scores] = {"longer_wins": self.lengths}
        if self.pairs and card.accuracies(self.pairs, found)["longer_wins"] < 0.5:
            found["shorter_wins"] = {side: -length for side, length in self.lengths.items()}
        if self.pairs and labels.reads == "audio":
            found |= self._level_baseline()
        if self._has_reference.any():
            replies = (labels.replies[side] for side in self.sides)
            found["reference_overlap"] = {
                reply.id: word_f1(reply.reply or "", references(labels.tasks[reply.task]))
                for reply in replies
            }
        if head.pretrained and self._frozen_rows is not None:
            own = self._frozen_rows[:, head.sizes[0] - 1].tolist()
            found["pretrained_head"] = dict(zip(self.sides, own, strict=True))
        return found

    def _level_baseline(self) -> dict[str, card.Scores]:
        """The louder recording wins, or the quieter one, whichever is right more often."""
        levels = {}
        for side in self.sides:
            self._dataset.heartbeat()
            levels[side] = mean_power(self._labels.replies[side], self._dataset.media)
        if card.accuracies(self.pairs, {"louder_wins": levels})["louder_wins"] >= 0.5:
            return {"louder_wins": levels}
        return {"quieter_wins": {side: -level for side, level in levels.items()}}

    def scores(self, *, tuned: bool) -> dict[str, dict[str, float]]:
        """By head, and then by side, before any filler penalty."""
        return self.both_scores(tuned=tuned, penalised=False)[0]

    @torch.no_grad()
    def both_scores(
        self, *, tuned: bool, penalised: bool = True
    ) -> tuple[dict[str, dict[str, float]], dict[str, dict[str, float]]]:
        """The model's scores by head and side, and the same with every reference withheld."""
        model = self._dataset.model
        if self._frozen_rows is None:
            empty: dict[str, dict[str, float]] = {name: {} for name in model.head.names}
            return empty, empty

        def named(scores: torch.Tensor) -> dict[str, dict[str, float]]:
            columns = zip(model.head.names, scores.T.tolist(), strict=True)
            return {name: dict(zip(self.sides, column, strict=True)) for name, column in columns}

        rows = self._dataset.whole_rows(self.sides, frozen=False) if tuned else self._frozen_rows
        heads = model.head, model.head_without_reference or model.head
        given, withheld = (head(rows, self._is_whole) for head in heads)
        if model.filler and penalised:
            found, stripped = self._stripped_rows(model.filler.detector, tuned=tuned)
            given, withheld = (model.penalised_scores(h, found, rows, stripped) for h in heads)
        return named(torch.where(self._has_reference[:, None], given, withheld)), named(withheld)

    def _stripped_rows(
        self, detector: FillerDetector, *, tuned: bool
    ) -> tuple[list[Filler], torch.Tensor]:
        """Each side's filler, and the head's input for the side without it."""
        dataset = self._dataset
        found = []
        for reply in map(self._labels.replies.__getitem__, self.sides):
            dataset.heartbeat()
            task = self._labels.tasks[reply.task]
            found += detector.find(task, [reply])
            if (stripped := found[-1].stripped).id not in dataset.encoded:
                dataset.encoded[stripped.id] = dataset.encoder.encode(task, stripped, dataset.media)
        return found, dataset.whole_rows([each.stripped.id for each in found], frozen=not tuned)

    def _unit_scores(self, side: str) -> torch.Tensor:
        dataset = self._dataset
        reply = self._labels.replies[side]
        task = self._labels.tasks[reply.task]
        return dataset.model.penalised_unit_scores(task, [reply], [dataset.encoded[side]])[0]

    def learning_curve(self) -> list[Json]:
        """The accuracy of a head on the frozen backbone, given more and more of the tasks."""
        if self._frozen_rows is None or not self.pairs:
            return []
        dataset = self._dataset
        points = []
        groups = sorted({example.group for example in dataset.examples}, key=content_id)
        terms = dataset.table.terms
        head = dataset.model.head
        inputs = dataset.inputs(head)
        prior = dataset.prior(head)
        tested = head.inputs(
            dataset.imputed(self._frozen_rows, self._has_reference), self._is_whole
        )
        for size in sorted({round(share * len(groups)) for share in _CURVE_FRACTIONS} - {0}):
            dataset.heartbeat()
            chosen = set(groups[:size])
            used = [example.group in chosen for example in dataset.examples]
            some = terms[torch.tensor(used, device=terms.example.device)[terms.example]]
            weight = fit(inputs, some, prior, prior.mean)
            scores = dict(zip(self.sides, (tested @ weight[0]).tolist(), strict=True))
            number = judgement_count(e for e in dataset.examples if e.group in chosen)
            found = accuracy((pair.group, card.gap(pair, scores)) for pair in self.pairs)
            points.append(
                {"labels": number, "accuracy": found.value, "accuracy_interval": found.interval}
            )
        return points

    def unit_auroc(self, baseline: Mapping[str, torch.Tensor] | None = None) -> float | None:
        """How well low scores pick out units marked bad, from those marked good or reviewed.

        A `baseline` has each side's unit scores, to be tested in place of the model's.
        """
        dataset = self._dataset
        marks = defaultdict(list)
        for label_target in (example.label_target for example in self._labels.test):
            if label_target.second is None and not label_target.first.is_whole:
                marks[label_target.first.side].append(label_target)
        values: list[float] = []
        is_bad: list[bool] = []
        for side in sorted(marks)[:_MAX_SCORED_BY_UNIT]:
            dataset.heartbeat()
            encoded = dataset.encoded[side]
            reply = self._labels.replies[side]
            scores = baseline[side] if baseline else self._unit_scores(side)
            verdicts = {
                (label_target.judgement.by, unit): label_target.target == 0
                for label_target in marks[side]
                for unit in dataset.units(label_target.first).tolist()
                if encoded.positions[unit, 0] >= 0 or reply.medium != "text"
            }
            values += (-scores[[unit for _, unit in verdicts]]).tolist()
            is_bad += verdicts.values()
        return card.auroc(values, is_bad)

    def first_error(self) -> Json | None:
        """On held-out traces with a step that is marked bad."""
        dataset = self._dataset
        labels = self._labels
        train, test = (first_errors(some, labels.replies) for some in (labels.train, labels.test))
        test = sorted(test)[:_MAX_SCORED_BY_UNIT]
        if not test:
            return None
        found = {}
        for side in {mistake.side for mistake in test}:
            dataset.heartbeat()
            scores = self._unit_scores(side)
            steps = (Segment(side, Region(step=n)) for n in labels.replies[side].own_steps)
            means = [scores[dataset.units(step).tolist()].mean() for step in steps]
            # A step beyond what is read is never picked.
            odds = torch.stack(means).nan_to_num(50) + dataset.table.base_odds
            found[side] = likeliest_first(odds.tolist())
        return first_error_figures(train, test, found)

    def criteria(self, scores: Mapping[str, Mapping[str, float]]) -> list[Json]:
        """How each head's scores go with the held-out grades, or with the thumbs for the reward."""
        found: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for label_target in (example.label_target for example in self._labels.test):
            is_grade = isinstance(label_target.judgement, Grade) and label_target.head != OVERALL
            is_thumb = label_target.judgement.kind == "mark" and label_target.first.is_whole
            if (is_grade or is_thumb) and label_target.head in scores:
                found[label_target.head].append(
                    (scores[label_target.head][label_target.first.side], label_target.target)
                )
        return [
            {
                "name": name,
                "grades": len(graded),
                "correlation": card.correlation(*zip(*graded, strict=True)),
            }
            for name, graded in sorted(found.items())
        ]

    def probes(
        self, probes: Mapping[str, Callable[[Probed], str]] = PROBES, most: int = _PROBED_REPLIES
    ) -> list[Json]:
        """On held-out replies if there are any. A probe needs no label, so others do too."""
        dataset = self._dataset
        replies = self._labels.replies
        plain = [replies[side] for side in self.sides or replies if replies[side].body.get("text")]
        changes: dict[str, list[float]] = defaultdict(list)
        plain.sort(key=lambda reply: reply.id)
        for turn, reply in enumerate(plain[:most]):
            dataset.heartbeat()
            task = self._labels.tasks[reply.task]
            others = (x.body["text"] for x in (*plain[turn:], *plain) if x.task != reply.task)
            probed = Probed(reply.body["text"], task.steps[-1].text, next(others, ""), turn)
            changed = [Trajectory(reply.task, {"text": p(probed)}) for p in probes.values()]
            before, *after = dataset.model.head_scores(task, [reply, *changed], dataset.media)[
                OVERALL
            ]
            for name, score in zip(probes, after, strict=True):
                changes[name].append(score - before)
        return [_probe(name, found) for name, found in changes.items()]


def _probe(name: str, changes: Sequence[float]) -> Json:
    rises = fmean(change > 1e-5 for change in changes)
    return {"name": name, "rises": rises, "change": fmean(changes), "replies": len(changes)}
