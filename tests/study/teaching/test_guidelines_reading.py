import shutil
from pathlib import Path

from prefdesk.store.store import Store
from prefdesk.study.teaching.changes import changed_passages
from prefdesk.study.teaching.reading import guidelines_reading, mark_read
from support.teaching import make_team, teach

RELEASED = Path(__file__).parents[2] / "releases/projects/0.2.0/study"


def test_news_is_what_changed_since_this_person_last_read(store):
    make_team(store)
    assert not guidelines_reading(store, "ann").has_news
    store.change_project_settings({"guidelines": "Be fair."})
    teach(store, "Q0", "example")
    on_show = guidelines_reading(store, "ann")
    store.change_project_settings({"guidelines": "Be kind."})
    store.change_project_settings({"guidelines": "Be brief."})
    added = teach(store, "Q1", "example")
    teach(store, "Q2", "practice")
    mark_read(store, "ANN", on_show)
    news = guidelines_reading(store, "ann")
    assert (news.read_text, news.text, news.new_examples) == ("Be fair.", "Be brief.", [added])
    mark_read(store, "ann", news)
    store.change_project_settings({"guidelines": "Be  brief.\r\n"})
    assert not guidelines_reading(store, "ann").has_news
    assert guidelines_reading(store, "bo").is_first


def test_a_released_projects_guidelines_count_as_read_until_they_change(tmp_path):
    with Store(shutil.copytree(RELEASED, tmp_path / "old")) as store:
        before = store.project_settings().guidelines
        assert before and not guidelines_reading(store, "ann").has_news
        store.change_project_settings({"guidelines": "New."})
        assert guidelines_reading(store, "ann").read_text == before


def test_changes_are_given_word_by_word_under_their_heading():
    before = "# Tone\nBe kind.\n\n## Length\r\nPrefer the longer reply.\nKeep this.\nDrop this."
    after = "# Tone\nBe kind.\n## Length\nPrefer the shorter reply.\nKeep this."
    reworded, dropped = changed_passages(before, after)
    assert reworded == (
        "Length",
        [("kept", "Prefer the "), ("removed", "longer"), ("added", "shorter"), ("kept", " reply.")],
    )
    assert dropped.stretches == [("removed", "Drop this.")]
