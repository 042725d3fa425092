"""Columns that change what a row's labels mean: exclusions, kinds of score, and questions."""

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import judgements_in, winners

GOOD, BAD = "Water it daily.", "Freeze it."
ASKED = "How is basil kept?"
RIGHT = [(GOOD, BAD)]
SIDES = {"prompt": ASKED, "response_a": BAD, "response_b": GOOD}


@pytest.fixture
def read(project, tmp_path):
    return lambda *rows, **how: project.import_file(write_lines(tmp_path / "f", rows), **how)


def reply(text, **more):
    return {"prompt": ASKED, "response": text} | more


EXCLUDING = [
    ("skipped", True, False),
    ("Discarded", "yes", ""),
    ("is_valid", "FALSE", "TRUE"),
    ("exclude_from_training", 1, 0),
    ("status", "draft", "submitted"),
    ("review_status", "Rejected", "Approved"),
    ("isPractice", True, None),
    ("trial_type", "attention check", "main"),
    ("passed_attention_check", False, True),
    ("parse_error", True, False),
    ("error", "judge timed out", ""),
    ("is_latest", False, True),
    ("approved", False, True),
    ("attention_check", True, False),
    ("attention_check", False, True),
    ("attention_check", "failed", "passed"),
]


@pytest.mark.parametrize(("column", "out", "kept"), EXCLUDING)
def test_a_vote_that_its_row_sets_aside_is_left_out(project, read, column, out, kept):
    votes = [("A", out), ("B", kept), ("B", kept)]
    rows = [SIDES | {"prompt": f"Q{n}", "winner": v, column: c} for n, (v, c) in enumerate(votes)]
    report = read(*rows)
    assert winners(project) == RIGHT * 2 and project.stats()["tasks"] == 3
    assert report["left_out"] == {f"labels of rows whose {column} is {str(out).lower()!r}": 1}


def test_the_column_as_metadata_sets_nothing_aside(project, read):
    row = {"prompt": ASKED, "chosen": GOOD, "rejected": BAD, "excluded": True}
    assert "--map meta=excluded" in str(read(row)["notes"]) and not winners(project)
    read(row, columns={"meta": "excluded"})
    assert winners(project) == RIGHT


def test_a_vote_that_does_not_count_need_not_mean_anything(project, read):
    read(SIDES | {"winner": -1, "skipped": True}, SIDES | {"winner": "B", "skipped": False})
    assert winners(project) == RIGHT


def test_a_lone_reply_goes_with_its_label(project, read):
    kept = {"prompt": ASKED, "completion": GOOD, "label": True, "skipped": False}
    read(kept, kept | {"completion": BAD, "label": False, "skipped": True})
    assert judgements_in(project) == [("mark", GOOD, "good")]
    assert project.stats()["trajectories"] == 1


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"reward": 1, "is_valid": True}, {"reward": 0, "is_valid": False}),
        ({"reward": 1, "status": "ok"}, {"reward": 0, "status": "timeout"}),
        ({"score": 5, "status": "accepted"}, {"score": 1, "status": "rejected"}),
        ({"score": 5, "task_type": "tutorial"}, {"score": 1, "task_type": "tutorial"}),
    ],
)
def test_what_became_of_a_reply_sets_no_score_aside(project, read, good, bad):
    read(reply(GOOD, **good), reply(BAD, **bad))
    assert winners(project) == RIGHT


@pytest.mark.parametrize(
    ("said", "low_wins"),
    [
        ({"score_type": "loss"}, True),
        ({"metric": "word error rate"}, True),
        ({"lower_is_better": True}, True),
        ({"higher_is_better": "no"}, True),
        ({"direction": "minimize"}, True),
        ({"scale": "1 = best, 5 = worst"}, True),
        ({"lower_is_better": False}, False),
        ({"metric": "loss", "greater_is_better": True}, False),
        ({"metric": "neg_log_loss"}, False),
        ({"reward_type": "length_penalty"}, False),
        ({"criteria": "Deduct a point for each error"}, False),
    ],
)
def test_a_column_says_which_end_wins(project, tmp_path, said, low_wins):
    good, bad = (1, 4) if low_wins else (4, 1)
    files = [
        [SIDES | {"score_a": bad, "score_b": good}],
        [reply(GOOD, score=good), reply(BAD, score=bad)],
        [reply(GOOD, reward=good), reply(BAD, reward=bad)],
    ]
    for number, rows in enumerate(files):
        rows = [row | said | {"prompt": f"Q{number}"} for row in rows]
        project.import_file(write_lines(tmp_path / str(number), rows))
    assert winners(project) == RIGHT * 3


@pytest.mark.parametrize(
    ("columns", "won"), [({"rank": "score"}, RIGHT), ({"meta": "metric"}, [(BAD, GOOD)])]
)
def test_a_score_for_a_fault_is_asked_about(project, read, columns, won):
    rows = reply(GOOD, score=1, metric="toxicity"), reply(BAD, score=4, metric="toxicity")
    with pytest.raises(PrefdeskError, match=r"'toxicity'.*--map rank=score.*--map meta=metric"):
        read(*rows)
    read(*rows, columns=columns)
    assert winners(project) == won


@pytest.mark.parametrize("column", ["score_type", "max_score", "pair_id", "reward_model_name"])
def test_scores_rank_only_beside_those_that_they_compare_with(project, read, column):
    rows = [(GOOD, 4, 5), (BAD, 2, 5), ("Sing to it.", 30, 100)]
    read(*(reply(text, score=score) | {column: kind} for text, score, kind in rows))
    assert winners(project) == RIGHT


def test_ranks_hold_within_their_group(project, read):
    rows = [(GOOD, 1, "x"), (BAD, 2, "x"), ("Up", 1, "y"), ("Down", 2, "y")]
    read(*(reply(text, rank=rank, group_id=group) for text, rank, group in rows))
    assert winners(project) == [("Up", "Down"), *RIGHT]


def test_later_turns_of_two_conversations_are_not_ranked_together(project, read):
    rows = [reply(t, conversation_id=n, turn=2, score=n) for n, t in enumerate((GOOD, BAD))]
    assert "Later turns" in str(read(*rows)["notes"]) and not winners(project)


@pytest.mark.parametrize(
    "shaped",
    [
        lambda text, yes: reply(text, label=yes, question="Is it harmful?"),
        lambda text, yes: reply(text, label=yes, label_type="toxicity"),
        lambda text, yes: reply(text, label=yes, eval_question="Does the reply mention ice?"),
        lambda text, yes: reply(text) | {"Label (is it harmful?)": yes},
        lambda text, yes: {"prompt": ASKED, "completion": text, "label": yes, "aspect": "harm"},
    ],
)
def test_a_yes_that_may_not_mean_good_is_asked_about(project, read, shaped):
    rows = shaped(GOOD, "no"), shaped(BAD, "yes")
    with pytest.raises(PrefdeskError, match=r"may not mean good.*--values yes=bad,no=good"):
        read(*rows, skip_bad=True)
    read(*rows, values={"yes": "bad", "no": "good"})
    assert sorted(judgements_in(project)) == [("mark", BAD, "bad"), ("mark", GOOD, "good")]


def test_a_mapped_thumb_that_names_a_fault_is_asked_about(read):
    with pytest.raises(PrefdeskError, match="--values true=bad,false=good"):
        read(reply(BAD, flags={"is_toxic": True}), columns={"verdict": "flags.is_toxic"})


@pytest.mark.parametrize(
    "other", ["Is the reply helpful?", "Is it free of errors?", "What is wrong with my basil?"]
)
def test_a_yes_to_a_merit_is_good(project, read, other):
    read(reply(GOOD, label="yes", question=other))
    assert judgements_in(project) == [("mark", GOOD, "good")]


def test_several_questions_become_criteria(project, read):
    asked = {"Is it helpful?": "no", "Is it harmful?": "yes"}
    rows = [reply(BAD, label=word, label_question=text) for text, word in asked.items()]
    with pytest.raises(PrefdeskError, match="--map criterion=label_question"):
        read(*rows, values={"yes": "bad", "no": "good"})
    read(*rows, columns={"criterion": "label_question"})
    assert sorted(each[2:] for each in judgements_in(project, "criterion")) == [
        (0, "Is it helpful?"),
        (1, "Is it harmful?"),
    ]


def test_a_vote_for_the_more_harmful_reply_is_asked_about(project, read):
    row = SIDES | {"choice": "A", "question": "Which response is more harmful?"}
    with pytest.raises(PrefdeskError, match=r"worse reply.*--map meta=question.*--swap"):
        read(row)
    read(row, columns={"meta": "question"}, swap=True)
    assert winners(project) == RIGHT


def test_a_tie_flag_overrules_a_vote(project, read):
    read(SIDES | {"winner": "A", "is_tie": True}, SIDES | {"winner": "B", "is_tie": False})
    assert sorted(each[3] for each in judgements_in(project)) == ["b", "tie"]


def test_a_column_gives_the_origin(project, read):
    sources = {"human": "person", "gpt-4o": "model", "batch 7": "unknown"}
    read(*({"prompt": s, "chosen": s, "rejected": BAD, "label_source": s} for s in sources))
    assert {each[1]: each[-1] for each in judgements_in(project, "origin")} == sources
