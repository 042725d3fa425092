"""Syntax colouring, as a kind for each character."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_KINDS = ("Comment", "String", "Number", "Keyword", "Name.Function", "Name.Class", "Name.Tag")
_LEXED_AS = {"svg": "xml"}
_EMBEDDED = "<style>a {}</style><script>a</script>\n"
_MOST_LANGUAGES = 1_000
_lexers: dict[str, "Lexer | None"] = {}
_loading = threading.Lock()


def is_loaded(language: str) -> bool:
    """A language's first use takes tens of milliseconds, which the window's thread cannot spare."""
    return language in _lexers


def highlight(code: str, language: str) -> list[str]:
    """`comment`, `string`, `number`, `keyword`, `name` or `plain`. An unknown language is plain."""
    plain = ["plain"] * len(code)
    lexer = _lexers[language] if is_loaded(language) else _load(language)
    if lexer is None:
        return plain
    # Here, because most replies have no code, and pygments is slow to load.
    from pygments.token import string_to_tokentype

    known = {string_to_tokentype(name): name.partition(".")[0].lower() for name in _KINDS}
    kinds: list[str] = []
    # The unprocessed stream, since the usual one rewrites line ends and tabs.
    for _, token, fragment in lexer.get_tokens_unprocessed(code + "\n"):
        kinds += [
            next((known[kind] for kind in known if token[: len(kind)] == kind), "plain")
        ] * len(fragment)
    return kinds[:-1] if len(kinds) == len(code) + 1 else plain


def _load(language: str) -> "Lexer | None":
    with _loading:
        from pygments.lexers import get_lexer_by_name
        from pygments.util import ClassNotFound

        name = language.strip().partition(" ")[0]
        try:
            lexer: Lexer | None = get_lexer_by_name(_LEXED_AS.get(name, name))
        except ClassNotFound:
            lexer = None
        if lexer:  # a page's lexer loads those of its styles and scripts only when it meets them
            list(lexer.get_tokens_unprocessed(_EMBEDDED))
        if len(_lexers) < _MOST_LANGUAGES:
            _lexers[language] = lexer
        return lexer
