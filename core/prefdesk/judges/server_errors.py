"""What a server's refusals mean. Their text may quote the key, so it is read and never shown."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from prefdesk.errors import PrefdeskError
from prefdesk.system.subprocesses import KEY_VARIABLE

TOO_LONG = "questions too long for the context of the server's model"
NO_COMPLETION = "responses that are no chat completion"
MOST_FAILED_IN_A_ROW = 12  # prompts, after which a server counts as down
_LONGEST_WAIT = 120  # as in OpenAI's own client
_OVERFLOW = re.compile(
    r"context[ _](?:length|window|size)|maximum context|max_model_len|maximum model length"
    r"|too long|too many tokens|tokens\W* (?:is too large|must be)|exceeds the maximum"
)


class MissingAnswer(Exception):
    """One answer did not come. Its text is a plural, such as "time-outs", for counting them."""


class Transient(MissingAnswer):
    """A failure that may pass. A `busy` server is worth a longer wait than a broken one."""

    def __init__(self, why: str, *, busy: bool = False, retry_header: str = "") -> None:
        super().__init__(why)
        self.busy = busy
        self.retry_header = retry_header


class Refused(MissingAnswer):
    """The server will not take this request as it is."""

    def __init__(self, status: int, text: str) -> None:
        self._text = text.lower()
        self.overflows = status == 413 or bool(_OVERFLOW.search(self._text))
        why = f"refused requests ({status})"
        if status == 403:
            why = f"forbidden requests (403: a content filter, or the rights of {KEY_VARIABLE})"
        super().__init__(TOO_LONG if self.overflows else why)

    def names(self, field: str) -> bool:
        return field in self._text or field.replace("_", " ") in self._text


def failure(status: int, text: str, retry_header: str, address: str, model: str) -> Exception:
    """The error for an HTTP status. A `PrefdeskError` is one that every request would meet."""
    if status == 401:
        return PrefdeskError(
            f"The server refused the key, or got none (401): set {KEY_VARIABLE}. "
            "A key that was used with another server also needs `prefdesk trust ADDRESS --key`."
        )
    if status in (404, 405) or status < 400:
        return PrefdeskError(
            f"The server answered {status} at {address}. "
            f"Check the address, which often ends in /v1, and the model's name, {model}."
        )
    if status == 429 and "insufficient_quota" in text:
        return PrefdeskError("The server says that the key's quota is spent.")
    refused = Refused(status, text)
    if status not in (408, 409, 429) and (status < 500 or refused.overflows):
        return refused
    why = "rate limits" if status == 429 else f"server errors ({status})"
    return Transient(why, busy=status in (429, 503, 529), retry_header=retry_header)


def retry_after(header: str, otherwise: float) -> float:
    """In seconds. HTTP lets the header be a number of those, or a date."""
    seconds = otherwise
    with suppress(ValueError):
        seconds = float(header)
    with suppress(ValueError, OverflowError):
        seconds = parsedate_to_datetime(header).timestamp() - time.time()
    return max(0.0, min(seconds, _LONGEST_WAIT))
