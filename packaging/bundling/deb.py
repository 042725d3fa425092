"""The Debian package."""

import hashlib
import textwrap
from pathlib import Path

from bootstrap import FONT, say

from bundling import bundle, notices, unix
from bundling.basics import Job, files_in, open_to_all, program, project, run, ship, write
from bundling.system_libraries import LINUX_PACKAGES

_ABOUT = (
    "Judge chats, agent traces, images and robot clips by keyboard, with no server. This package "
    "holds its own Python and works offline. Training is set up from inside the program."
)


def build(job: Job) -> Path:
    dpkg_deb = program("dpkg-deb")
    root = job.work / "root"
    home = root / "opt" / "prefdesk"
    libraries = bundle.assemble(job, home)
    unix.write_launcher(home / "bin" / "prefdesk", f"../python/{job.target.python}")
    unix.write_menu_entry(root / "usr" / "share")
    (root / "usr" / "bin").mkdir()
    (root / "usr" / "bin" / "prefdesk").symlink_to("/opt/prefdesk/bin/prefdesk")
    write(root / "usr/share/doc/prefdesk/copyright", notices.in_one_file(home))
    files = files_in(root)
    sums = [f"{hashlib.md5(p.read_bytes()).hexdigest()}  {p.relative_to(root)}\n" for p in files]
    write(root / "DEBIAN" / "md5sums", "".join(sums))
    write(root / "DEBIAN" / "control", control(libraries, sum(p.stat().st_size for p in files)))
    ship("prerm", root / "DEBIAN" / "prerm", executable=True)
    open_to_all(root)
    say("Compressing")
    package = job.work / f"prefdesk_{project('version')}_amd64.deb"
    compression = ("-Zgzip", "-z1") if job.fast else ("-Zxz", "-z6")
    run(dpkg_deb, "--root-owner-group", *compression, "--build", root, package)
    return package


def control(libraries: set[str], size: int) -> str:
    depends = sorted({LINUX_PACKAGES[name][0] for name in libraries} | {FONT[0]})
    about = textwrap.fill(_ABOUT, 79, initial_indent=" ", subsequent_indent=" ")
    return f"""\
Package: prefdesk
Version: {project("version")}
Architecture: amd64
Maintainer: The Prefdesk project
Installed-Size: {size // 1024}
Depends: {", ".join(depends)}
Recommends: ca-certificates, libasound2t64 | libasound2, libnotify-bin, libpulse0,
 fonts-noto-cjk, fonts-noto-color-emoji, fonts-noto-core
Section: science
Priority: optional
Description: {project("description").rstrip(".")}
{about}
"""
