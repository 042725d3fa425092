"""What all installers hold: `python/`, with Prefdesk and its wheels, and the licences."""

from pathlib import Path

from bootstrap import say

from bundling import notices, runtime, trimming, wheels
from bundling.basics import SHIPPED, BuildError, Job, files_in
from bundling.linking import Binaries
from bundling.tools import run_python


def assemble(job: Job, home: Path) -> set[str]:
    """Gives the libraries that the system must have."""
    prefix = home / "python"
    site = prefix / job.target.site
    packages = runtime.lay_out(job.target, prefix, job.work / "conda")
    say(f"Installing wheels for {job.target.uv}")
    wheels.install(job, site)
    notices.put_in(home, notices.compose(job, packages, site))
    say("Trimming")
    trimming.trim(job.target, prefix)
    wheels.correct_records(site)
    binaries = Binaries(job.target, prefix)
    binaries.check()
    say("Compiling")
    # Installers change files' times, which would make the usual kind of bytecode stale.
    options = ("-q", "-j", "0", "--invalidation-mode", "unchecked-hash", "-s", home)
    run_python("-m", "compileall", *options, prefix / job.target.stdlib)
    check_no_trace(home, job.work.name)
    return set(binaries.outside())


def check_no_trace(home: Path, work_name: str) -> None:
    for path in files_in(home):
        if work_name.encode() in path.read_bytes():
            raise BuildError(f"{path.relative_to(home)} names the folder that it was built in")


def write_icon(path: Path) -> None:
    """As .ico or .icns, with every size that the format has."""
    convert = "import sys; from PIL import Image; Image.open(sys.argv[1]).save(sys.argv[2])"
    run_python("-c", convert, SHIPPED / "icon.png", path)
