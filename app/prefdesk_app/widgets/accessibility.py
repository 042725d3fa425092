"""What screen readers are told, beyond the names of controls."""

from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import printable


def announce(widget: QWidget, text: str) -> None:
    """Has a screen reader say something, wherever the focus is."""
    if text:
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(widget, printable(text)))


def describe_state(widget: QWidget, text: str) -> None:
    """For a widget that paints itself. A screen reader hears of it only if it has changed."""
    if text != widget.accessibleDescription():
        widget.setAccessibleDescription(text)
