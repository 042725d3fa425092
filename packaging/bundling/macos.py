"""Prefdesk.app, in a zip."""

import plistlib
import stat
import zipfile
from pathlib import Path

from bootstrap import say

from bundling import bundle, unix
from bundling.basics import BuildError, Job, files_in, open_to_all, project, write
from bundling.binaries import why_macos_refuses
from bundling.targets import MACOS


def build(job: Job) -> Path:
    app = job.work / "Prefdesk.app"
    contents = app / "Contents"
    bundle.assemble(job, contents / "Resources")
    unix.write_launcher(contents / "MacOS" / "prefdesk", f"../Resources/python/{job.target.python}")
    bundle.write_icon(contents / "Resources" / "prefdesk.icns")
    write(contents / "Info.plist", plistlib.dumps(_info(job.target.machine)))
    for path in files_in(app):
        if reason := why_macos_refuses(path, job.target.machine):
            raise BuildError(f"{path.relative_to(app)} {reason}")
    open_to_all(app)
    say("Compressing")
    path = job.work / f"prefdesk-{project('version')}-macos-{job.target.machine}.zip"
    zip_folder(app, path, 1 if job.fast else 6)
    return path


def _info(machine: str) -> dict[str, object]:
    return {
        "CFBundleName": "Prefdesk",
        "CFBundleIdentifier": "org.prefdesk.Prefdesk",
        "CFBundleExecutable": "prefdesk",
        "CFBundleIconFile": "prefdesk.icns",
        "CFBundleInfoDictionaryVersion": "6.0",
        "CFBundlePackageType": "APPL",
        "CFBundleShortVersionString": project("version"),
        "CFBundleVersion": project("version"),
        "LSApplicationCategoryType": "public.app-category.developer-tools",
        # A script names no CPU, and without this macOS would ask for Rosetta.
        "LSArchitecturePriority": [machine],
        "LSMinimumSystemVersion": MACOS,
        "NSHighResolutionCapable": True,
    }


def zip_folder(folder: Path, path: Path, level: int) -> None:
    """With modes and links, which `shutil.make_archive` would follow."""
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_DEFLATED, compresslevel=level, strict_timestamps=False
    ) as archive:
        for member in sorted([folder, *folder.rglob("*")]):
            name = member.relative_to(folder.parent).as_posix()
            if member.is_symlink():
                link = zipfile.ZipInfo(name)
                link.external_attr = (stat.S_IFLNK | 0o755) << 16
                archive.writestr(link, str(member.readlink()))
            else:
                archive.write(member, name)
