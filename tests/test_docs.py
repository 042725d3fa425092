import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {
    path: re.sub("```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
}


def links(page):
    prose = re.sub("`[^`\n]*`", "", PAGES[page])
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors(page):
    headings = re.findall("^#+ (.*)", PAGES[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_is_in_the_readme_and_every_picture_is_shown():
    readme = ROOT / "README.md"
    assert PAGES.keys() - {target for target, _ in links(readme)} == {readme}
    assert set(ROOT.glob("docs/images/*")) <= {
        target for page in PAGES for target, _ in links(page)
    }
