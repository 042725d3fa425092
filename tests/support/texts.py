"""Texts made of what trips up renderers."""

from hypothesis import strategies as st

_BITS = [
    *["*", "**", "_", "__", "`", "```", "```python\n", "~~", "~~~", "# ", "> ", "- ", "1. ", "\\"],
    *["|", "| a | b |\n|---|:-:|\n", "<think>", "</think>", "<b>", "[x](y)", "&amp;", "![i](p)"],
    *["\n", "\n\n", "\r\n", "\r", " ", "    ", "\t", "\ufeff", "\u00a0", "\u2028", "\u2029", "\0"],
    *["word", "7", "🙂", "𝒳", "e\u0301", "שלום", "字", "\ufdd0", "\ud83d"],
]
tricky = st.lists(st.sampled_from(_BITS) | st.text(max_size=3), max_size=25).map("".join)
