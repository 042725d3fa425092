"""The libraries that an installer may expect of its system. The build fails on any other."""

from bootstrap import QT_LIBRARIES

from bundling.targets import GLIBC, Target

_GLIBC = "ld-linux-x86-64.so.2 libc.so.6 libdl.so.2 libm.so.6 libmvec.so.1 libpthread.so.0"
_GLIBC += " librt.so.1 libutil.so.1"
# A library, and its package for apt, dnf and pacman.
LINUX_PACKAGES: dict[str, tuple[str, ...]] = {
    **QT_LIBRARIES,
    **dict.fromkeys(_GLIBC.split(), (f"libc6 (>= {GLIBC})", "glibc", "glibc")),
    "libgcc_s.so.1": ("libgcc-s1", "libgcc", "gcc-libs"),
    "libstdc++.so.6": ("libstdc++6 (>= 11)", "libstdc++", "gcc-libs"),
    "libgthread-2.0.so.0": QT_LIBRARIES["libglib-2.0.so.0"],
    "libxcb.so.1": ("libxcb1", "libxcb", "libxcb"),
    "libwayland-client.so.0": ("libwayland-client0", "libwayland-client", "wayland"),
    "libwayland-cursor.so.0": ("libwayland-cursor0", "libwayland-cursor", "wayland"),
    "libwayland-egl.so.1": ("libwayland-egl1", "libwayland-egl", "wayland"),
    "libzstd.so.1": ("libzstd1", "libzstd", "zstd"),
}
# Part of Windows 10 since version 1809, which Qt needs.
_WINDOWS = """
    advapi32 authz avicap32 bcrypt bcryptprimitives combase comdlg32 crypt32 d3d11 d3d12 d3d9
    dbghelp dwmapi dwrite dxgi gdi32 icuuc imm32 iphlpapi kernel32 mpr mscms msvcrt ncrypt
    netapi32 ntdll ole32 oleaut32 pdh powrprof psapi rpcrt4 secur32 setupapi shell32 shlwapi
    uiautomationcore user32 userenv uxtheme version winmm ws2_32 wtsapi32
"""


def is_provided(target: Target, library: str) -> bool:
    if target.system == "Linux":
        return library in LINUX_PACKAGES
    if target.system == "Windows":
        return library.startswith("api-ms-win-") or library.removesuffix(".dll") in _WINDOWS.split()
    return library.startswith(("/usr/lib/", "/System/Library/"))
