"""The sample project."""

from prefdesk.demo.project import make_demo

__all__ = ["make_demo"]
