"""Reading a written report as a browser's parser does."""

import tinyhtml5
import tomli_w

from prefdesk.rewards.recipe import RewardTerms, recipe_path, save_recipe
from prefdesk.system.files import read_toml
from support.supervised import ended_run, opened


def text_of(element):
    return " ".join("".join(element.itertext()).split())


class WrittenPage:
    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        self.root = tinyhtml5.parse(self.source, namespace_html_elements=False)
        self.sections = {text_of(each.find("h2")): each for each in self.root.iter("section")}

    def text(self, section=None):
        return text_of(self.sections[section] if section else self.root.find("body"))

    def rows(self, section, title=None):
        """By their first cells, without plots. With a title, those of the table that follows it."""
        parts = list(self.sections[section])
        if title:
            parts = parts[[text_of(part) for part in parts].index(title) :]
        table = next(part for part in parts if part.find("table") is not None)
        rows = (
            [text_of(cell) for cell in row if cell.get("class") != "plot"]
            for row in table.find("table/tbody")
        )
        return {row[0]: row[1:] for row in rows}

    def facts(self, section):
        lists = self.sections[section].iter("dl")
        return {text_of(name): text_of(value) for each in lists for name, value in each}


def written_page(project, **options):
    path = project.folder.with_name("report.html")
    project.report(path, **options)
    return WrittenPage(path)


def planted_run(project, name="grpo-1", **keys):
    """An open policy run for which nothing was trained, as another machine's recipe left it."""
    terms = RewardTerms.parse({"terms": [{"kind": "pattern", "pattern": "kind"}]})
    save_recipe(recipe_path(project.folder, "mine"), terms)
    recipe = project.folder / "runs" / ended_run(project, name, reward="mine") / "recipe.toml"
    recipe.write_text(tomli_w.dumps(read_toml(recipe) | keys), encoding="utf-8")
    return opened(project, name)
