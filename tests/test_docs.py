import re
import shlex
from pathlib import Path

import click
import pytest

from prefdesk.cli.common import assignments
from prefdesk.recipes.files import check_recipe, find_recipe
from prefdesk.recipes.given_keys import review_keys
from prefdesk.runs.scheduler.reward_choice import uses_reward
from prefdesk_app.main import main

ROOT = Path(__file__).parents[1]
PAGES = {
    path: re.sub("```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}

EXAMPLES = [
    example
    for text in PAGES.values()
    for example in re.findall(
        "^    (?:sudo )?prefdesk (.*)", text.replace("\\\n", ""), re.MULTILINE
    )
]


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


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.split()[0])
def test_every_example_is_a_command_with_options_and_keys_that_exist(example, tmp_path):
    name, *arguments = shlex.split(example, comments=True)
    command = main.get_command(click.Context(main), name)
    given, left_over, _ = command.make_parser(click.Context(command)).parse_args(arguments)
    assert not left_over
    if name == "run":
        keys = assignments(given.get("changes", ()), "--set")
        source = find_recipe(given["recipe"], tmp_path)
        for device in ("cpu", "mps", "cuda"):
            review = review_keys(source, {"device": device} | keys, tmp_path)
            assert not review.refused
            values = review.values
            check_recipe(values | {"reward": "reward-1"} if uses_reward(values) else values)
