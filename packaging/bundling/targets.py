"""The systems that installers are built for."""

import platform
from dataclasses import dataclass
from typing import Literal

PYTHON = "3.11"
# The oldest that the pinned Qt runs on.
GLIBC = "2.34"
MACOS = "14.0"


@dataclass(frozen=True)
class Target:
    system: Literal["Linux", "Windows", "Darwin"]
    machine: str
    conda: str
    uv: str

    @property
    def python(self) -> str:
        return "python.exe" if self.system == "Windows" else f"bin/python{PYTHON}"

    @property
    def stdlib(self) -> str:
        return "Lib" if self.system == "Windows" else f"lib/python{PYTHON}"

    @property
    def site(self) -> str:
        return f"{self.stdlib}/site-packages"


LINUX = Target("Linux", "x86_64", "linux-64", f"x86_64-manylinux_{GLIBC.replace('.', '_')}")
WINDOWS = Target("Windows", "AMD64", "win-64", "x86_64-pc-windows-msvc")
MAC_ARM = Target("Darwin", "arm64", "osx-arm64", "aarch64-apple-darwin")
MAC_INTEL = Target("Darwin", "x86_64", "osx-64", "x86_64-apple-darwin")
TARGETS = (LINUX, WINDOWS, MAC_ARM, MAC_INTEL)


def host() -> Target | None:
    here = (platform.system(), platform.machine())
    return next((target for target in TARGETS if (target.system, target.machine) == here), None)
