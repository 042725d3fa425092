"""Which stretches are formulas, and which of them are drawn."""

import re

import pytest

from prefdesk_app.viewers.typesetting.blocks import MarkdownLine, MarkdownTable
from prefdesk_app.viewers.typesetting.markup import markdown_blocks
from prefdesk_app.viewers.typesetting.tex import draw


def formulas(text):
    lines = []
    for block in markdown_blocks(text, (0, len(text))):
        if isinstance(block, MarkdownTable):
            lines += [cell for row in block.rows for cell in row]
        elif isinstance(block, MarkdownLine):
            lines.append(block)
    return [run.formula.tex for line in lines for run in line.runs if run.formula]


def shapes(tex):
    drawing = draw(tex, True)
    assert drawing, tex
    return re.sub(r"mathra-\w+-", "", drawing.svg)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("$p^*$ and $q^*$, then $g_{k}(t)_{j}$", ["p^*", "q^*", "g_{k}(t)_{j}"]),
        ("Let $ n + 1 $ be the $n$th, in cm$^2$", ["n + 1", "n", "^2"]),
        ("It costs $5, so $x = 5$", ["x = 5"]),
        (r"It costs $5 and $\frac12$ is left", [r"\frac12"]),
        (r"$\$5 + \$6$ and $\text{if $x$}$", [r"\$5 + \$6", r"\text{if $x$}"]),
        (r"\(a\) and \[b = c\]", ["a", "b = c"]),
        ("So $$\na\n- b\n# c\n$$ holds", ["a\n- b\n# c"]),
        ("\\[\r\na \\\\[2pt] b\r\n\\]", [r"a \\[2pt] b"]),
        ("\\begin{align*}\na\n\\end{align*}", ["\\begin{align*}\na\n\\end{align*}"]),
        (r"It is **\boxed{\frac{1}{2}}**.", [r"\boxed{\frac{1}{2}}"]),
        ("# On $a$\n1. $b$\n   - $$c$$\n\n> $$\n> d\n> $$", ["a", "b", "c", "d"]),
        ("| $P(A|B)$ | b |\n|---|---|\n| $|x|$ | $y$ |", ["P(A|B)", "|x|", "y"]),
        ("面积是$x^2$平方米", ["x^2"]),
    ],
)
def test_formulas_are_found(text, wanted):
    assert formulas(text) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $10",
        "US$3-$4, or 5$ and 10$, or 5 $ and 10 $",
        "from $5 to 10$",
        "$2*$3=$<<2*3=6>>6, and $ 5 - $ 4",
        "$5/$x",
        "$HOME/$USER, $PATH:$HOME, ${A}${B}, $a$b and $(pwd)/$f",
        "echo $1 $2 $@ $# and $? or $$",
        "cheap ($$) or dear ($$$), $$ - $$",
        "rated $$ or $$$, from $$ to $$$$",
        r"grep '\(foo\)\|bar', sed 's/\(a\)/b/', '\(x\)\1' and '\(.*\)'",
        "价格是$5，不是$x",
        r"\$x\$ and a citation \[1\] or \[see above\]",
        "`$x$` and ``\\(y\\)``",
        "```latex\n$$x$$\n```\n> ```\n> $y$\n> ```",
        "| a | b |\n|---|---|\n| $5 | 6$ |",
        "$$ never closed\n\nbut x + y\n\n$$",
    ],
)
def test_prices_variables_and_code_are_not_formulas(text):
    assert formulas(text) == []


@pytest.mark.parametrize(
    "tex",
    [
        r"\boxed{\dfrac{5}{\sqrt[6]{7}}} \binom{n_{8}}{9} \pmod{5}",
        r"\begin{aligned}[t] 5 &= 6 \\[4pt] [7, 8] &= 9 \\ [5] \end{aligned}",
        r"\begin{cases} 5 & \text{if $x < 6$} \\ 7 & \textbf{case 8} \end{cases}",
        r"\left[\begin{array}{cc|c} 5 & 6 & 7 \\ \hline 8 & 9 \\ \end{array}\right]",
        r"\begin{align} 5 \tag{6} \\ \underbrace{7}_{8} \xrightarrow{9} \end{align}",
        r"56% + \$7{,}8 \times 9\%",
        r"\text{面积 5} = \color{red} 6",
    ],
)
def test_every_digit_of_a_formula_is_drawn(tex):
    for digit in re.finditer("[5-9]", tex):
        assert shapes(f"{tex[: digit.start()]}3{tex[digit.end() :]}") != shapes(tex)


def test_bold_text_chinese_text_and_a_circled_ring_are_kept():
    assert shapes(r"x \circledcirc y").count("<use") == 3
    assert shapes(r"\textbf{v}") != shapes(r"\text{v}")
    assert re.findall(">(.)</text>", shapes(r"\frac{\text{面积}}{x_\text{高}}")) == [*"面积高"]


def test_an_arrays_rules_lie_within_it():
    svg = shapes(r"\begin{array}{c|c} 1 & 2 \\ 3 & 4 \\ 5 & 6 \end{array}")
    drawing = draw(r"\begin{array}{c|c} 1 & 2 \\ 3 & 4 \\ 5 & 6 \end{array}", True)
    bottoms = [float(y) / 1000 for y in re.findall(r'<rect x="\S+" y="(\S+)"', svg)]
    assert len(bottoms) == 3
    assert all(-drawing.descent <= y <= drawing.ascent for y in bottoms)


@pytest.mark.parametrize(
    "tex",
    [
        *[r"\unknown{x}", r"\frac{1}", "{a", "a}", "x^2^3", r"\left( a", r"\sqrt[3", "", "🙂"],
        *["a & b", "a $ b", r"\operatorname{\foo}", r"\\frac{a}{b}", r"a\hspace{-9em}b"],
        *[r"\begin{array}{r@{.}l}1&2\end{array}", r"\def\a{\a\a}\a", r"\eqref{a}", r"\llap{a}b"],
        *[r"\chemfig{ ) x}", "{" * 900 + "x" + "}" * 900, "x+" * 9000, r"a\hspace{9999em}b"],
    ],
    ids=lambda tex: tex[:30],
)
def test_what_cannot_be_drawn_faithfully_is_refused(tex):
    assert draw(tex, True) is None
