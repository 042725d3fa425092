"""The keys of every run that trains a policy: its audits and its checkpoints."""

from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, ValidationInfo, field_validator

from prefdesk.domain.keys import key
from prefdesk.domain.value import Name, Whole
from prefdesk.judges.server import check_address
from prefdesk.recipes.keys.common import Recipe
from prefdesk.stats.drop_test import RESERVE_RATIO, USUAL_PAIRS

_audits, _supervision = partial(key, section="Audits"), partial(key, section="Supervision")
KeepRule = Literal["planned", "best", "newest", "all"]
Rounds = Annotated[
    Whole, _audits("Unattended rounds", "Times to retrain the reward if audits fall.", ge=0, le=100)
]


class AuditedRecipe(Recipe):
    """When a policy is compared blind with its starting model, and which checkpoints stay."""

    audit_every: Annotated[
        Whole, _audits("Audit every", "Steps between blind comparisons. 0 is never.", ge=0)
    ] = 0
    audit_pairs: Annotated[
        Whole,
        _audits("Pairs an audit", "Each sets it beside the starting model.", ge=1, le=10_000),
    ] = USUAL_PAIRS
    audit_reserve: Annotated[
        Whole | None,
        _audits(
            "Pairs in reserve",
            "Sent only if an audit looks worse. Empty is twice an audit's pairs.",
            ge=0,
            le=20_000,
        ),
    ] = None
    audit_judge: Annotated[
        Name | None,
        _audits("Stand-in judge", "A language or reward model, or a recipe. People can judge too."),
    ] = None
    audit_server: Annotated[
        str | None,
        _audits("Judge's server", "An OpenAI-compatible address. Empty runs it here."),
        AfterValidator(check_address),
    ] = None
    send_images: Annotated[
        bool, _audits("Send images", "A judge's server may be sent pictures and frames.")
    ] = False
    checkpoints: Annotated[
        Whole, _supervision("Checkpoints", "Evenly spaced, beside the audits'.", ge=0, le=1000)
    ] = 3
    keep_checkpoints: Annotated[
        KeepRule, _supervision("Keep", "The newest always stays. best is by the audits.")
    ] = "planned"

    @property
    def reserve_size(self) -> int:
        """How many pairs each audit holds back."""
        return (
            RESERVE_RATIO * self.audit_pairs if self.audit_reserve is None else self.audit_reserve
        )

    def is_planned(self, step: int, steps: int) -> bool:
        """Whether it is one of the evenly spaced steps for a checkpoint. The last is."""
        parts = self.checkpoints + 1
        return step * parts // steps > (step - 1) * parts // steps

    @field_validator("audit_judge", "audit_server", "rounds", check_fields=False)
    @classmethod
    def _has_audits(cls, value: object, info: ValidationInfo) -> object:
        if value and info.data.get("audit_every") == 0:
            raise ValueError("needs audits: set `audit_every`")
        if value and info.field_name == "audit_server" and not info.data.get("audit_judge", True):
            raise ValueError("needs the server's name for its model, in `audit_judge`")
        if value and info.field_name == "rounds" and info.data.get("keep_checkpoints") == "newest":
            raise ValueError(
                "goes back to an audited checkpoint, so more than the newest must stay"
            )
        return value
