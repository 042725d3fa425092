"""Chat completions from an OpenAI-compatible server, through the `openai` package."""

import json
import sys
import time
from threading import Event
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.judges.server_errors import (
    NO_COMPLETION,
    MissingAnswer,
    Transient,
    failure,
    retry_after,
)
from prefdesk.judges.server_keys import key_for
from prefdesk.system.subprocesses import KEY_VARIABLE

if TYPE_CHECKING:
    from tenacity import RetryCallState

_TRIES = 3
_BUSY_TRIES = 8  # the waits add up to over a minute, which is the period of most rate limits
_MOST_BYTES = 64_000_000


def check_address(server: str | None) -> str | None:
    if server is None:
        return None
    parts = urlsplit(server.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be an address such as http://localhost:8000/v1")
    if not server.strip().isprintable():
        raise ValueError("holds characters that no address has")
    if parts.username or parts.password or parts.query:
        raise ValueError(f"must hold no key, which would be stored: set {KEY_VARIABLE}")
    return server.strip().rstrip("/").removesuffix("/chat/completions")


def server_address(server: str) -> str:
    """As it is stored and trusted."""
    try:
        return str(check_address(server))
    except ValueError as error:
        raise PrefdeskError(f"The server {error}") from None


class Server:
    """A connection to one model on a server. Several threads may use it at once."""

    def __init__(self, server: str, model: str) -> None:
        base = server_address(server)
        self.address = f"{base}/chat/completions"
        self.model = model
        key = key_for(base)
        self._client, self._headers = _connect(base, key)
        self._completions = self._client.chat.completions.with_streaming_response
        self._stayed_busy = False

    def complete(self, fields: Json, timeout: float, cancelled: Event) -> Json:
        """The response to a request with these fields. `cancelled` ends a wait between tries.

        The package's own retries cannot be stopped, and treat a spent quota as a rate limit.
        """
        import tenacity

        def gives_up(state: tenacity.RetryCallState) -> bool:
            # Once one long wait has not helped, the requests behind it do not repeat it.
            busy = _failure(state).busy
            most = _BUSY_TRIES if busy and not self._stayed_busy else _TRIES
            if state.attempt_number < most:
                return False
            self._stayed_busy |= busy
            return True

        def backoff(state: tenacity.RetryCallState) -> float:
            return retry_after(_failure(state).retry_header, 0.5 * 2 ** (state.attempt_number - 1))

        def wait_unless_cancelled(state: tenacity.RetryCallState) -> None:
            if cancelled.wait(state.upcoming_sleep):
                raise _failure(state)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=gives_up,
            wait=backoff,
            before_sleep=wait_unless_cancelled,
            sleep=lambda _: None,
            reraise=True,
        )
        response = retrying(self._post, fields, timeout)
        self._stayed_busy = False
        return response

    def models(self, timeout: float) -> list[Json]:
        """The entries of its /models route, or none if it has no such route. It is tried once."""
        import openai

        listing = self._client.models.with_streaming_response
        try:
            with listing.list(extra_headers=self._headers, timeout=timeout) as response:
                data = _read(response, timeout)
        except openai.APIStatusError as error:
            if error.status_code in (404, 405, 501):
                return []
            raise Transient(f"server errors ({error.status_code})") from None
        except openai.APIConnectionError:
            raise Transient("failed connections") from None
        try:
            return [entry for entry in json.loads(data)["data"] if isinstance(entry, dict)]
        except (ValueError, TypeError, LookupError, RecursionError):
            return []

    def _post(self, fields: Json, timeout: float) -> Json:
        import openai

        others = {name: value for name, value in fields.items() if name != "messages"}
        try:
            with self._completions.create(
                model=self.model,
                messages=fields["messages"],
                stream=False,
                extra_body=others,
                extra_headers=self._headers,
                timeout=timeout,
            ) as response:
                data = _read(response, timeout)
        except openai.APIStatusError as error:
            header = error.response.headers.get("Retry-After", "")
            text = str(error.body)
            raise failure(error.status_code, text, header, self.address, self.model) from None
        except openai.APITimeoutError:
            raise Transient("time-outs") from None
        except openai.APIConnectionError:
            raise Transient("failed connections") from None
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError, RecursionError):
            raise MissingAnswer(NO_COMPLETION) from None


def _failure(state: "RetryCallState") -> Transient:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Transient)
    return error


def _connect(base: str, key: str) -> tuple[Any, dict[str, Any]]:
    """A client, and the headers for each of its requests."""
    try:
        import openai  # only here: it is slow to import, and an environment may lack it
    except ImportError:
        raise PrefdeskError(
            "Asking a server needs the openai package. Run `prefdesk setup-training --repair`, "
            f"or in your own environment: {sys.executable} -m pip install openai"
        ) from None
    try:
        # A redirect would carry the tasks, and perhaps the key, to another address.
        http = openai.DefaultHttpxClient(follow_redirects=False)
    except (ImportError, ValueError):
        raise PrefdeskError(
            "The proxy that ALL_PROXY, HTTP_PROXY or HTTPS_PROXY names cannot be used. "
            "A SOCKS proxy needs the socksio package."
        ) from None
    client = openai.OpenAI(base_url=base, api_key=key or "none", max_retries=0, http_client=http)
    # The package takes an organisation, a project and other headers from the environment.
    kept = ("accept", "content-type", "user-agent")
    headers: dict[str, Any] = {
        name: openai.omit for name in client.default_headers if name.lower() not in kept
    }
    headers["Authorization"] = f"Bearer {key}" if key else openai.omit
    return client, headers


def _read(response: Any, timeout: float) -> bytes:
    """A socket's time-out is for each read, and a server could trickle for ever."""
    deadline = time.monotonic() + timeout
    data = bytearray()
    try:
        for chunk in response.iter_bytes():
            data += chunk
            if time.monotonic() > deadline or len(data) > _MOST_BYTES:
                raise TimeoutError
    except Exception as error:  # the package leaves its HTTP library's errors unwrapped here
        is_slow = "Timeout" in type(error).__name__
        raise Transient("time-outs" if is_slow else "failed connections") from None
    return bytes(data)
