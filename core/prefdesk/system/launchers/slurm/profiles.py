"""Slurm profiles: what a job asks of the cluster, kept by name in the user's own settings.

A project can only name a profile, so it cannot bring set-up lines of its own.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from prefdesk.errors import BadFields, PrefdeskError, field_problems, suggest
from prefdesk.system.settings import load_settings, settings_file, update_settings

DEFAULT_PROFILE = "default"
_FORMATS = {
    "partition": (r"[\w.,+-]+", "should be a partition's name, or several with commas"),
    "account": (r"[\w.@+-]+", "should be an account's name"),
    "time": (r"(\d+-)?\d+(:\d+){0,2}", "should be minutes, H:MM:SS or D-H:MM:SS"),
    "gpu_type": (r"[\w.+-]+", "should be a type that sinfo lists, such as a100"),
    "memory": (r"(?i)\d+[KMGT]B?|0", "should be a whole number with its unit, such as 64G"),
}
# Requeueing, the log and the tasks' ranks depend on these.
_RESERVED_OPTIONS = (
    *("array", "chdir", "distribution", "error", "no-requeue", "nodes", "ntasks"),
    *("ntasks-per-node", "open-mode", "output", "signal", "wait", "clusters", "cpus-per-task"),
)


def _field(title: str, hint: str, *, multiline: bool = False, **limits: Any) -> Any:
    return Field(
        title=title, description=hint, json_schema_extra={"multiline": multiline}, **limits
    )


def _limit_seconds(time: str) -> int:
    """Slurm reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. 0 is no limit, or the partition's."""
    days, _, clock = time.rpartition("-")
    parts = [int(part or 0) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(n * unit for n, unit in zip(parts, units, strict=False))


class SlurmProfile(BaseModel):
    """The resources and set-up of a job. What is left empty is the cluster's default."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    partition: Annotated[str, _field("Partition", "Empty is the cluster's default.")] = ""
    account: Annotated[str, _field("Account", "That the job is charged to.")] = ""
    time: Annotated[str, _field("Time limit", "Of one job, such as 4:00:00.")] = ""
    gpus: Annotated[int, _field("GPUs", "On each node. 0 uses the CPU.", ge=0, le=64)] = 0
    gpu_type: Annotated[str, _field("GPU type", "Such as a100. Empty is any.")] = ""
    nodes: Annotated[int, _field("Nodes", "For a policy run.", ge=1, le=1024)] = 1
    cpus: Annotated[int | None, _field("CPUs", "For each process.", ge=1)] = None
    memory: Annotated[str, _field("Memory", "On each node, such as 64G.")] = ""
    save_seconds: Annotated[
        int,
        _field("Time to save", "Seconds before the limit.", ge=1, le=65535, validate_default=True),
    ] = 180
    setup: Annotated[
        tuple[str, ...],
        _field("Set-up lines", "Bash, such as module load cuda.", multiline=True),
    ] = ()
    options: Annotated[
        tuple[str, ...],
        _field("Other sbatch options", "One a line, such as --qos=high.", multiline=True),
    ] = ()

    @field_validator(*_FORMATS)
    @classmethod
    def _has_its_format(cls, text: str, info: Any) -> str:
        pattern, problem = _FORMATS[info.field_name]
        if text.strip() and not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(problem)
        return text.strip()

    @field_validator("save_seconds")
    @classmethod
    def _leaves_time_to_train(cls, seconds: int, info: Any) -> int:
        limit = _limit_seconds(info.data.get("time", ""))
        if 0 < limit <= seconds:
            raise ValueError(f"should be less than the time limit of {limit} s, not {seconds}")
        return seconds

    @field_validator("setup", "options", mode="before")
    @classmethod
    def _as_lines(cls, lines: Any) -> Any:
        if isinstance(lines, list | tuple) and all(isinstance(line, str) for line in lines):
            lines = "\n".join(lines)
        return [x for x in lines.splitlines() if x.strip()] if isinstance(lines, str) else lines

    @field_validator("options")
    @classmethod
    def _are_long_options(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        for option in options:
            found = re.fullmatch(r"--([a-z][a-z-]*)(=.+)?", option.strip())
            if not found:
                raise ValueError(f"should be --NAME or --NAME=VALUE, not {option!r:.60}")
            if found[1] in _RESERVED_OPTIONS:
                raise ValueError(f"cannot have --{found[1]}, which Prefdesk decides")
        return tuple(option.strip() for option in options)


def stored_profiles() -> dict[str, dict[str, Any]]:
    """As the settings have them, unchecked."""
    return load_settings(forgiving=True).slurm_profiles


def check_profile(name: str, values: Mapping[str, Any]) -> SlurmProfile:
    """An empty value stands for its default. Raises BadFields."""
    problems = {}
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        problems["name"] = "should be up to 40 letters, digits, dots and dashes"
    try:
        profile = SlurmProfile(**{key: v for key, v in values.items() if v not in ("", None)})
    except ValidationError as error:
        raise BadFields(problems | field_problems(error)) from None
    if problems:
        raise BadFields(problems)
    return profile


def find_profile(name: str = "") -> SlurmProfile:
    """Without a name: `default`, or the only one. With no profiles, the cluster's defaults."""
    profiles = load_settings().slurm_profiles
    if not name and not profiles:
        return SlurmProfile()
    if not name and len(profiles) > 1 and DEFAULT_PROFILE not in profiles:
        names = ", ".join(f"slurm:{each}" for each in profiles)
        raise PrefdeskError(f"no Slurm profile is named {DEFAULT_PROFILE}, so choose of {names}")
    name = name or (next(iter(profiles)) if len(profiles) == 1 else DEFAULT_PROFILE)
    _require_name(name, profiles)
    try:
        return check_profile(name, profiles[name])
    except BadFields as error:
        raise PrefdeskError(f"{settings_file()}: the Slurm profile {name}: {error}") from None


def save_profile(name: str, values: Mapping[str, Any]) -> None:
    stored = check_profile(name, values).model_dump(mode="json", exclude_defaults=True)
    update_settings(slurm_profiles=load_settings().slurm_profiles | {name: stored})


def remove_profile(name: str) -> None:
    profiles = load_settings().slurm_profiles
    _require_name(name, profiles)
    del profiles[name]
    update_settings(slurm_profiles=profiles or None)


def _require_name(name: str, profiles: Mapping[str, object]) -> None:
    if name not in profiles:
        advice = suggest(name, profiles) if profiles else "`prefdesk slurm NAME` makes one"
        raise PrefdeskError(f"you have no Slurm profile named {name!r}: {advice}")
