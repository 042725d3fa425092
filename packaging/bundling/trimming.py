"""Taking out what Prefdesk does not use.

Modules and plugins go by name. A library goes when nothing that stays links it.
"""

import re
from pathlib import Path

from bundling.basics import files_in, matching, remove
from bundling.binaries import keep_one_cpu
from bundling.linking import Binaries
from bundling.targets import PYTHON, Target

_PREFIX = """
    Scripts Tools compiler_compat etc libs man share lib/cmake lib/engines-* lib/ossl-modules
    lib/pkgconfig lib/python3.1 ssl/certs ssl/misc ssl/*.cnf* **/*.a **/*.lib **/*.pdb
    DLLs/_test* DLLs/_ctypes_test* DLLs/_msi* DLLs/_tkinter* DLLs/xxlimited* DLLs/*.ico
    vcamp140.dll vccorlib140.dll
"""
# The rest stays, since torch and its kin run on it in a training environment.
_STDLIB = """
    *.orig config-* curses idlelib lib2to3 msilib pydoc_data test tkinter turtle.py turtledemo
    */test */tests lib-dynload/_test* lib-dynload/_ctypes_test* lib-dynload/_xx* lib-dynload/xx*
    lib-dynload/_crypt* lib-dynload/_curses* lib-dynload/_tkinter* lib-dynload/nis.*
    lib-dynload/readline.*
"""
_SOURCES = {".c", ".cc", ".cpp", ".h", ".hpp", ".pxd", ".pxi", ".pyi", ".pyx"}
_SITE = """
    example.py colorama/tests fsspec/tests h5py/tests regex/tests pyqtgraph/examples
    numpy/**/tests numpy/_core/include numpy/_pyinstaller numpy/distutils numpy/f2py
    shiboken6/include shiboken6/lib pyarrow/include pyarrow/includes pyarrow/src pyarrow/tests
    pyarrow/_azurefs.* pyarrow/_flight.* pyarrow/_gcsfs.* pyarrow/_hdfs.* pyarrow/_s3fs.*
    pyarrow/_substrait.* pyarrow/flight.py pyarrow/substrait.py
"""
_QT = """
    *.app *.exe assistant designer linguist lrelease lupdate qml* svgtoqml opengl32sw.dll
    doc glue include lib metatypes resources scripts translations typesystems
    Qt/libexec Qt/metatypes Qt/qml Qt/translations
"""
# pyqtgraph imports OpenGL's and SVG's; the smoke test presses keys with Test.
_QT_MODULES = re.compile(r"Qt(Core|Gui|OpenGL|OpenGLWidgets|Svg|Test|Widgets)\.")
_QT_PLUGINS = re.compile(
    r"iconengines/|imageformats/(lib)?q(gif|ico|jpeg|svg|webp)\.|platformthemes/|styles/"
    r"|platforms/(lib)?q(cocoa|offscreen|wayland|windows|xcb)\."
    r"|platforminputcontexts/lib(compose|ibus)"
    r"|wayland-decoration-client/|wayland-shell-integration/libxdg"
    # Without this one, Qt draws no title bar on a desktop that leaves that to it, as GNOME does.
    r"|wayland-graphics-integration-client/libqt-plugin-wayland-egl"
)
_LIBRARIES = "lib/*.so* lib/*.dylib DLLs/*.dll"
_SITE_LIBRARIES = """
    pyarrow/libarrow* pyarrow/libparquet* pyarrow/*.dll PySide6/libpyside* PySide6/*.dll
    PySide6/Qt/lib/*.so* PySide6/Qt/lib/*/Versions/A/Qt* shiboken6/*.dll
"""


def trim(target: Target, prefix: Path) -> None:
    site = prefix / target.site
    remove(matching(prefix, _PREFIX) + matching(prefix / target.stdlib, _STDLIB))
    remove(path for path in prefix.glob("bin/*") if path.name not in ("python3", f"python{PYTHON}"))
    # Triton compiles against Python's own headers, in a training environment with CUDA.
    headers = f"python{PYTHON}" if target.system == "Linux" else None
    remove(path for path in prefix.glob("include/*") if path.name != headers)
    remove(matching(site, _SITE))
    remove(path for path in files_in(site) if path.suffix in _SOURCES)
    _trim_qt(site / "PySide6")
    if target.system == "Darwin":
        for path in files_in(prefix):
            keep_one_cpu(path, target.machine)
    libraries = matching(prefix, _LIBRARIES) + matching(site, _SITE_LIBRARIES)
    for library in Binaries(target, prefix).unused(libraries):
        remove([next((p for p in library.parents[:3] if p.suffix == ".framework"), library)])
    for path in sorted(prefix.rglob("*"), reverse=True):
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            remove([path])


def _trim_qt(qt: Path) -> None:
    remove(matching(qt, _QT))
    remove(path for path in matching(qt, "Qt*.so Qt*.pyd") if not _QT_MODULES.match(path.name))
    plugins = matching(qt, "plugins/*/* Qt/plugins/*/*")
    remove(path for path in plugins if not _QT_PLUGINS.match(f"{path.parent.name}/{path.name}"))
