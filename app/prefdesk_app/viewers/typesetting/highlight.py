"""Syntax colouring, as a kind for each character."""

_KINDS = ("Comment", "String", "Number", "Keyword", "Name.Function", "Name.Class", "Name.Tag")


def highlight(code: str, language: str) -> list[str]:
    """`comment`, `string`, `number`, `keyword`, `name` or `plain`. An unknown language is plain."""
    # Here, because most replies have no code, and pygments is slow to load.
    from pygments.lexers import get_lexer_by_name
    from pygments.token import string_to_tokentype
    from pygments.util import ClassNotFound

    plain = ["plain"] * len(code)
    try:
        lexer = get_lexer_by_name(language.strip().partition(" ")[0])
    except ClassNotFound:
        return plain
    known = {string_to_tokentype(name): name.partition(".")[0].lower() for name in _KINDS}
    kinds: list[str] = []
    # The unprocessed stream, since the usual one rewrites line ends and tabs.
    for _, token, fragment in lexer.get_tokens_unprocessed(code + "\n"):
        kinds += [
            next((known[kind] for kind in known if token[: len(kind)] == kind), "plain")
        ] * len(fragment)
    return kinds[:-1] if len(kinds) == len(code) + 1 else plain
