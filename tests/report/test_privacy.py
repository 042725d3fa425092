import re

import pytest

from prefdesk.domain.roster import Member
from prefdesk.labeling.members import change_members
from support.data import kind_pairs, pair, read_lines, write_lines
from support.reports import planted_run, written_page

MARKUP = "</td></svg><script>alert(1)</script><img src=x onerror=alert(1)>\"' & \x1b"


def use_everywhere(project, store, text, judges):
    """Puts the text in each place that the report quotes."""
    criteria = [{"id": "c", "text": text, "scale": [0, 1], "levels": [text, "Good"]}]
    lines = [{"rubric": text, "criteria": criteria}]
    for number in range(6):
        line = pair(f"Secret prompt {number}", "Secret reply") | {"source": text}
        line["trajectories"][0]["model"] = text
        line["trajectories"][1]["model"] = "other-model"
        said = [
            {"kind": "preference", "a": "x", "b": "y", "choice": "a", "note": "Secret note"},
            {"kind": "grade", "on": "x", "rubric": text, "criterion": "c", "value": number % 2},
            {"kind": "mark", "on": "x", "verdict": "bad", "tag": text},
        ]
        about = {"origin": "person", "seconds": 9}
        lines.append(line | {"judgements": [x | about | {"by": by} for x in said for by in judges]})
    project.add([*lines, *kind_pairs(30)])
    project.settings(question=text, guidelines=f"# Rules\n\n{text}", tags=[text], rubrics=[text])
    store.change_settings(name=text, about=text)
    with planted_run(project, system_prompt=text) as run:
        run.add_step(1, {"reward": 1}, [], note=text)
        run.add_alarm("kl", 1, text)
        run.write_card({"labels": {"judges": dict.fromkeys(judges, 3), "sources": {text: 6}}})


def test_users_text_stays_text_and_the_page_loads_nothing(project, store):
    use_everywhere(project, store, MARKUP.replace("/", ""), [MARKUP, "bo"])
    links = "[a](javascript:alert(1)) ![b](http://example.invalid/b.png) <http://example.invalid>"
    project.settings(guidelines=f"**Bold** {MARKUP}\n\n{links}\n\n```\n{MARKUP}\n```")
    page = written_page(project, names=True)
    elements = list(page.root.iter())
    assert not {"script", "img", "link", "iframe"} & {each.tag for each in elements}
    attributes = [item for each in elements for item in each.attrib.items()]
    assert not [name for name, _ in attributes if name == "src" or name.startswith("on")]
    assert all(value.startswith("#") for name, value in attributes if name == "href")
    assert not re.search(r"url\(|@import", page.root.find("head/style").text)
    assert MARKUP.replace("\x1b", "␛") in page.rows("Time spent")
    assert links in page.text() and page.root.find(".//strong").text == "Bold"


def test_no_name_shows_by_default_and_pseudonyms_are_those_of_exports(project, store, tmp_path):
    change_members(store, [Member(name="Quillon", role="lead")])
    text = "Ask Zephyrine, QUILLON or x@lab.invalid in /home/wombat/notes"
    use_everywhere(project, store, text, ["Zephyrine Vantablack", "xanthe"])
    project.import_file(write_lines(tmp_path / "xanthe_labels.jsonl", [pair("More")]))
    page = written_page(project, hours=tmp_path / "hours.csv")
    written = page.source + (tmp_path / "hours.csv").read_text(encoding="utf-8")
    assert not re.findall("(?i)zephyrine|vantablack|xanthe|quillon|x@lab|wombat|secret", written)
    project.export(tmp_path / "out.jsonl", pseudonyms=True)
    exported = (
        j for line in read_lines(tmp_path / "out.jsonl") for j in line.get("judgements", ())
    )
    assert page.rows("Annotators").keys() == {j["by"] for j in exported if "by" in j}
    named = written_page(project, names=True)
    assert named.rows("Annotators").keys() == {"Zephyrine Vantablack", "xanthe"}


def test_a_model_keeps_its_name_unless_a_person_has_it_too(project):
    for by, origin in (("ann", "person"), ("/srv/eve lab/big-7b", "model"), ("Ann", "model")):
        project.add([pair(choice="a", by=by, origin=origin)])
    page = written_page(project)
    (person,) = page.rows("Annotators", "People")
    assert person.startswith("judge-")
    assert page.rows("Annotators", "Models").keys() == {"big-7b", person}


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("org/data", "org/data"),
        (r"C:\Users\Eve Smith\data\chat", "chat"),
        ("https://eve:key@example.invalid/set?token=1", "https://example.invalid/set"),
    ],
)
def test_a_source_shows_without_folders_or_keys_even_beside_real_names(project, source, shown):
    project.add([pair() | {"source": source}])
    assert list(written_page(project, names=True).rows("Data")) == [shown]


def test_a_runs_texts_lose_their_folders_and_nothing_else(project):
    project.add(kind_pairs(30))
    with planted_run(project, system_prompt=r"\d+\s+ and/or/not") as run:
        run.add_step(1, {}, [], note=r"See /srv/eve/a.txt, D:\eve\b.txt and http://eve.invalid/c")
    shown = written_page(project, names=True).facts("Rewards and runs")
    assert shown["system_prompt"] == r"\d+\s+ and/or/not"
    assert shown["Note"] == "See a.txt, b.txt and (withheld)"
