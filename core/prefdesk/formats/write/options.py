"""What a user may ask of an export, in any format."""

from dataclasses import dataclass, field

from prefdesk.errors import PrefdeskError
from prefdesk.store.queries.browse import Filters


@dataclass(frozen=True)
class ExportOptions:
    """The options of one export, alike for the command, the API and the window."""

    history: bool = False
    filters: Filters = field(default_factory=Filters)
    consensus: bool = False
    test_share: float = 0  # 0 makes one file
    pseudonyms: bool = False
    weighted: bool = False  # a consensus in which judges count by their reliability
    model_labels: bool = False  # a training format holds models' judgements beside people's
    force: bool = field(default=False, kw_only=True)  # replaces files that are the user's

    @property
    def merges(self) -> bool:
        return self.consensus or self.weighted

    def check(self, format: str) -> None:
        if not 0 <= self.test_share < 1:
            raise PrefdeskError(
                f"the test share is a fraction below 1, such as 0.15, not {self.test_share:g}"
            )
        if self.filters.state == "withdrawn":
            raise PrefdeskError("withdrawn tasks are never exported: restore them first")
        if not self.history:
            return
        if format != "exchange":
            raise PrefdeskError(
                f"{format} cannot mark a judgement as retracted, so it has no history"
            )
        if self.merges:
            raise PrefdeskError("a consensus is of the judgements that stand, so it has no history")
        if self.filters.picks_judgements:
            # Without the judgement that replaced it, an old one would stand again.
            raise PrefdeskError(
                "history needs all of a task's judgements, so it cannot be filtered by judge, "
                "origin, tag, rubric or batch"
            )
