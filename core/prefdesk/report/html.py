"""Building HTML. Whatever is not `Html` already is escaped, so users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from markdown_it import MarkdownIt

from prefdesk.domain.content import printable

MOST_ROWS = 200
_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}
_FIGURE = re.compile(r"–|[-\d][\d.,%]*(?:[ (),!%\d.-]|to|of|min|h|s)*")
# Links and pictures stay as they were typed, so the page loads nothing and leads nowhere.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_MARKDOWN.disable(["link", "image", "autolink", "reference", "entity"])


class Html(str):
    """Markup that goes into the page as it is."""

    __slots__ = ()


def joined(parts: Iterable[str]) -> Html:
    return Html("".join(part if isinstance(part, Html) else _escaped(part) for part in parts))


def tag(name: str, *children: str, **attributes: object) -> Html:
    """An element. In an attribute's name, `_` stands for `-`, and a last one is dropped."""
    given = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{given}>{joined(children)}</{name}>")


def note(text: str) -> Html:
    """Says how the figures beside it were counted."""
    return tag("p", text, class_="note")


def titled(title: str, *parts: str) -> Html:
    """A subsection, which is empty if its first part is."""
    return joined([tag("h3", title), *parts]) if parts[0] else Html()


def table(titles: Sequence[str], rows: Sequence[Sequence[str]], most: int = MOST_ROWS) -> Html:
    """Each row's first cell names it. Columns of figures align right. Without rows it is empty."""
    if not rows:
        return Html()
    shown = rows[:most]
    looks = [_look(cells) for cells in zip(*shown, strict=True)]
    head = (tag("th", x, scope="col", class_=look) for x, look in zip(titles, looks, strict=True))
    body = (
        tag(
            "tr",
            tag("th", row[0], scope="row", class_=looks[0]),
            *(tag("td", x, class_=look) for x, look in zip(row[1:], looks[1:], strict=True)),
        )
        for row in shown
    )
    whole = tag("table", tag("thead", tag("tr", *head)), tag("tbody", *body))
    cut = note(f"The first {most:,} of {len(rows):,} are listed.") if len(rows) > most else ""
    return joined([tag("div", whole, class_="table"), cut])


def facts(pairs: Iterable[tuple[str, str]], look: str = "facts") -> Html:
    """Names with their values. Those without a value are passed over."""
    items = [tag("div", tag("dt", name), tag("dd", value)) for name, value in pairs if value]
    return tag("dl", *items, class_=look) if items else Html()


def markdown(text: str) -> Html:
    """Users' Markdown, with its headings below the report's own."""
    tokens = _MARKDOWN.parse(_readable(text))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 3, 6)}"
    rendered = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    return tag("div", Html(rendered), class_="quoted", dir="auto")


def _look(cells: Sequence[str]) -> str | None:
    if any(isinstance(cell, Html) and cell.startswith("<svg") for cell in cells):
        return "plot"
    return "figure" if all(len(x) < 60 and _FIGURE.fullmatch(x) for x in cells if x) else None


def _readable(text: str) -> str:
    return printable(text).translate(_CONTROLS)


def _escaped(text: str) -> str:
    return escape(_readable(text))
