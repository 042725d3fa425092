"""Why a run failed, in a sentence that says what to do."""

import errno
from collections.abc import Iterator

from prefdesk.errors import PrefdeskError, describe

_NEEDED = ("torch", "transformers", "peft", "accelerate")
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")
_OUT_OF_DISK = ("no space left on device", "disk is full", "disk quota exceeded")


class Diverged(PrefdeskError):
    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"Training diverged. Its numbers are no longer finite: {evidence}. "
            "Lower the learning rate, and go on from an earlier checkpoint."
        )


def explain(error: BaseException, model: str) -> str:
    if isinstance(error, PrefdeskError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name in _NEEDED:
        return (
            f"Training is not set up: this Python has no {error.name}. "
            "Install Prefdesk with its `train` extra."
        )
    if is_out_of_memory(error):
        return (
            f"Out of memory with {model}. Try fewer tokens a pass, fewer or shorter replies, "
            "or a smaller model."
        )
    if is_out_of_disk(error):
        return "The disk is full."
    if isinstance(error, OSError):
        return describe(error)
    first_line = str(error).strip().partition("\n")[0]
    return f"Unexpected {type(error).__name__}: {first_line:.300}"


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(cause, MemoryError) or any(s in str(cause).lower() for s in _OUT_OF_MEMORY)
        for cause in causes(error)
    )


def is_out_of_disk(error: BaseException) -> bool:
    """SQLite and safetensors have errors of their own for it."""
    return any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or any(words in str(cause).lower() for words in _OUT_OF_DISK)
        for cause in causes(error)
    )


def explain_loading(error: BaseException, model: str) -> str | None:
    """None if the trouble is not with the model."""
    chain = list(causes(error))
    kinds = {kind.__name__ for cause in chain for kind in type(cause).__mro__}
    codes = {getattr(getattr(cause, "response", None), "status_code", None) for cause in chain}
    if "GatedRepoError" in kinds:
        return f"{model} is gated: accept its terms on Hugging Face, then run `hf auth login`."
    if "HFValidationError" in kinds:
        return f"Unknown model {model!r}: it is neither a folder nor a Hugging Face name."
    if "RepositoryNotFoundError" in kinds or (
        codes & {401, 403, 404} and "RemoteEntryNotFoundError" not in kinds
    ):
        return (
            f"Unknown model {model!r}: Hugging Face has none of that name that you may read. "
            "Check the spelling, or give a folder."
        )
    if kinds & {"LocalEntryNotFoundError", "OfflineModeIsEnabled", "TransportError"}:
        return (
            f"No network: {model} is not on this machine, and Hugging Face cannot be reached. "
            "Connect once to download it, or give a folder."
        )
    if "instantiate the backend tokenizer" in str(error):
        return f"{model} has no tokenizer that can be loaded. Is it a text model?"
    if "trust_remote_code" in str(error):
        return f"{model} needs code of its own to load, which Prefdesk does not run."
    if is_out_of_disk(error):
        return None
    if isinstance(error, OSError | ValueError) or "SafetensorError" in kinds:
        return f"{model} cannot be loaded: {str(error).strip().partition(chr(10))[0]:.300}"
    return None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
