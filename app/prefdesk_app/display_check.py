"""Opens Qt on the display and prints its kind, for `prefdesk doctor` to run as a child."""

import ctypes
import os
import sys
from pathlib import Path

from PySide6.QtCore import QLibraryInfo
from PySide6.QtWidgets import QApplication

if __name__ == "__main__":
    is_x11 = (
        os.environ.get("QT_QPA_PLATFORM", "xcb") == "xcb" and "WAYLAND_DISPLAY" not in os.environ
    )
    if sys.platform == "linux" and is_x11:
        # Qt blames one library for whichever is missing. The loader names the right one.
        plugins = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath))
        ctypes.CDLL(str(plugins / "platforms" / "libqxcb.so"))
    print(QApplication([]).platformName())
