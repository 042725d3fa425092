"""The reasons for which a label does not reach a loss."""

from enum import StrEnum


class LeftOut(StrEnum):
    """Why some labels were left out. A value is what a report says after their number.

    Reports store these words. `of` fills the blank in those that have one.
    """

    # By the rules for which votes count.
    REPEATED = "repeats, which only measure consistency"
    SUPERSEDED = "earlier answers of a judge who answered again"
    OVERRULED = "answers that a ruling settles"
    UNSAMPLED = "pairs outside the even sample of a very large ranking"
    SPLIT_EVENLY = "questions on which the judges split evenly"
    PILOT = "labels of a pilot batch"
    # By a run's keys.
    OTHER_ORIGIN = "judgements of origin {}"
    OTHER_JUDGE = "judgements by other judges"
    OTHER_SOURCE = "judgements from other sources"
    OTHER_VERSION = "grades of other rubric versions"
    OTHER_SIGNAL = "{} not asked for"
    # They say nothing of what is better.
    NEUTRAL_MARK = "neutral marks, which only tag a region"
    RESPONSE = "responses to extra questions"
    EQUAL_REPLIES = "comparisons of equal replies"
    EQUAL_TOKENS = "comparisons whose sides are the same tokens"
    LOST_IN_TOKENS = "judgements of what is equal or gone once tokenised and cut"
    NOTHING_UNMARKED = "reviews with nothing unmarked"
    # By their split.
    SPLIT_CONFLICT = "judgements of tasks with a split conflict"
    TEST_SPLIT = "held out for testing"
    AUDIT_SPLIT = "in the audit split"
    OWN_AUDITS = "verdicts of its own audits"
    RESERVED_EPISODE = "judgements of episodes that their source holds out"
    # The model cannot read them.
    WITH_IMAGES = "judgements of text with images"
    WITH_AUDIO = "judgements of what holds audio that the model cannot hear"
    OTHER_MEDIUM = "judgements of what is not plain {}"
    UNREADABLE = "judgements of unreadable {}"
    UNREAD_REGION = "regions beyond what is read"
    EMPTY_REGION = "regions that hold no step"
    OTHER_SPACES = "judgements of episodes with other states or actions"
    SILENT_TRACE = "judgements of traces in which the assistant says nothing"
    UNFINISHED_THOUGHT = "judgements of an unfinished thought, with thinking off"
    # The loss cannot use them.
    UNUSABLE_SIGNAL = "{} that this loss cannot use"
    NOT_OVERALL = "judgements of regions or criteria, which a classifier head does not score"
    IMAGE_REGION = "regions, which `diffusion-region-dpo` learns from"

    def of(self, detail: str) -> "FilledReason":
        reason = FilledReason(self.value.format(detail))
        reason.cause = self
        return reason


class FilledReason(str):
    """The words of a `LeftOut` with its blank filled, which still say which reason they are."""

    cause: LeftOut


Reason = LeftOut | FilledReason
