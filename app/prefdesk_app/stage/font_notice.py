"""The notice that names a script for which this machine has no font."""

from collections.abc import Iterable

from prefdesk.domain.steps import Step
from prefdesk_app.viewers.fonts import scripts_without_font, what_to_install
from prefdesk_app.widgets.notice import Notice

_MAX_NAMED = 6


class FontNotice(Notice):
    """Shown while an item has such a script, unless the reader has dismissed it for that script."""

    def __init__(self) -> None:
        super().__init__()
        self._scripts: list[str] = []
        self._dismissed: set[str] = set()

    def check(self, steps: Iterable[Step]) -> None:
        scripts = scripts_without_font(part.text for step in steps for part in step.parts)
        if self._dismissed.issuperset(scripts):
            scripts = []
        if scripts == self._scripts:
            return
        self._scripts = scripts
        if not scripts:
            self.hide()
            return
        *others, last = scripts if len(scripts) <= _MAX_NAMED else [*scripts[:_MAX_NAMED], "others"]
        names = f"{', '.join(others)} or {last}" if others else last
        self.show_warning(
            f"This machine has no font for {names}, so some text shows as boxes",
            what_to_install(scripts),
            ("Dismiss", self._dismiss_scripts),
        )

    def _dismiss_scripts(self) -> None:
        self._dismissed.update(self._scripts)
        self.check(())
