"""The keys of the held-out curves of a run that learns against a reward."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from prefdesk.domain.keys import key
from prefdesk.domain.value import Value, Whole

_supervision = partial(key, section="Supervision")

_MAX_SHARE = 0.25  # of the outputs that training samples
# Of tests after step 0. With the default `checkpoints`, a multiple of 4 tests every checkpoint.
_TEST_COUNTS = (20, 16, 12, 8, 4, 2)


class HeldOutKeys(Value):
    """How much of the audit split a run samples for its held-out curves, and when."""

    held_out_samples: Annotated[
        Whole,
        _supervision(
            "Held-out samples", "In each test on the audit split. 0 is none.", ge=0, le=100_000
        ),
    ] = 24
    held_out_every: Annotated[
        Whole | None,
        _supervision(
            "Held-out test every", "Steps. Empty keeps tests a small part of the run.", ge=1
        ),
    ] = None

    if TYPE_CHECKING:  # the recipe's own keys
        steps: int
        prompts_per_step: int
        samples: int

    def tests_held_out(self, step: int) -> bool:
        """Whether a test is due. One always is at step 0, and at the last."""
        if self.held_out_every:
            return step % self.held_out_every == 0 or step == self.steps
        allowed = _MAX_SHARE * self.steps * self.prompts_per_step * self.samples
        tests = next((n for n in _TEST_COUNTS if (n + 1) * self.held_out_samples <= allowed), 1)
        return step * tests // self.steps > (step - 1) * tests // self.steps
