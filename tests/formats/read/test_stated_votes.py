"""Columns and headers that say who won, where the layout alone would say otherwise."""

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import judgements_in, winners, write_csv

GOOD, BAD = "Water it daily.", "Freeze it."
ASKED = "How is basil kept?"
RIGHT = [(GOOD, BAD)]


@pytest.fixture
def read(project, tmp_path):
    return lambda *rows, **how: project.import_file(write_lines(tmp_path / "f", rows), **how)


@pytest.mark.parametrize("prompt", ["prompt", "question", "instruction"])
def test_a_vote_for_neither_side_overrules_the_chosen_reply(project, read, prompt):
    words = ["chosen", "B", "Tie", "both bad", "unsure", None]
    read(*({prompt: f"Is {w} ok?", "chosen": GOOD, "rejected": BAD, "label": w} for w in words))
    choices = [each[-1] for each in judgements_in(project)]
    assert sorted(choices) == ["a", "a", "a", "both_bad", "skip", "tie"]
    kept = [task.get("meta", {}).get("label") for task in project.tasks()]
    assert {"chosen", "B"} <= set(kept)


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({"values": {"rejected": "b"}}, RIGHT),
        ({"values": {"rejected": "none"}}, []),
        ({"columns": {"meta": "human_preference"}}, [(BAD, GOOD)]),
        ({"unlabeled": True}, []),
    ],
)
def test_a_vote_against_a_pair_is_asked_about(project, read, how, expected):
    row = {"prompt": ASKED, "chosen": BAD, "rejected": GOOD, "human_preference": "rejected"}
    with pytest.raises(PrefdeskError, match=r"may not have won.*--values rejected=b"):
        read(row, skip_bad=True)
    read(row, **how)
    assert winners(project) == expected


def turned(**more):
    return {"prompt": ASKED, "chosen": BAD, "rejected": GOOD} | more


def test_any_word_against_the_chosen_reply_is_asked_about(read):
    against = [
        *({"label": word} for word in (0, False, -1, 2, 0.2, "incorrect")),
        *({flag: True} for flag in ("flipped", "labelsSwapped", "mislabeled", "rejected_wins")),
        {"human_agrees": "no"},
        {"chosen_is_better": 0},
        {"winner": "llama", "chosen_model": "qwen", "rejected_model": "llama"},
        {"meta": {"label_flipped": 1}},
    ]
    outputs = {"preferred_output": BAD, "non_preferred_output": GOOD}
    of_openai = {"input": {"messages": [{"role": "user", "content": ASKED}]}} | outputs
    mapped = {"question": ASKED, "chosen_answer": BAD, "rejected_answer": GOOD}
    rows = [*(turned(**more) for more in against), of_openai | {"label": 0}, mapped | {"swap": 1}]
    for row in rows:
        with pytest.raises(PrefdeskError, match="the chosen reply may not have won"):
            read(row, skip_bad=True)


@pytest.mark.parametrize(
    ("column", "cells", "how"),
    [
        ("label", (0, 1), {"values": {"0": "b"}}),
        ("label", (1, 0), {"values": {"0": "a", "1": "b"}}),
        ("flipped", (True, False), {"columns": {"swapped": "flipped"}}),
    ],
)
def test_the_answer_turns_only_the_flagged_pairs(project, read, column, cells, how):
    straight = {"prompt": "Q", "chosen": GOOD, "rejected": BAD, column: cells[1]}
    read(turned(**{column: cells[0]}), straight, **how)
    assert winners(project) == RIGHT * 2


def test_what_agrees_with_the_chosen_reply_raises_no_question(project, read):
    beside = [
        *({"label": word} for word in (1, True, 0.8, "negative", "cooking")),
        {"flipped": False},
        {"shuffled": True},
        {"display_swapped": True},
        {"error": "wrong sign"},
    ]
    pair = {"chosen": GOOD, "rejected": BAD}
    read(*({"prompt": f"Q{n}"} | pair | more for n, more in enumerate(beside)))
    assert winners(project) == RIGHT * len(beside)


def test_a_label_that_is_given_another_use_is_no_vote(project, read):
    read({"prompt": "Q", "chosen": GOOD, "rejected": BAD, "label": 0}, columns={"group": "label"})
    assert winners(project) == RIGHT


def test_equal_ranks_and_a_status_make_a_tie(project, read):
    read(turned(chosen_rank=1, rejected_rank=1), turned(prompt="Q", status="tie"))
    assert [each[-1] for each in judgements_in(project)] == ["tie", "tie"]


def blind(**vote):
    sides = {"response_a": BAD, "response_b": GOOD, "model_a": "B", "model_b": "A"}
    return {"prompt": ASKED} | sides | vote


def test_a_vote_that_names_one_replys_model_and_the_others_side_is_asked_about(project, read):
    with pytest.raises(PrefdeskError, match=r"winner_model.*--values a=a,b=b"):
        read(blind(winner="B"))
    read(blind(winner="B"), values={"a": "a", "b": "b"})
    assert winners(project) == RIGHT


def test_a_column_named_for_models_holds_models(project, read):
    read(blind(winner_model="A"))
    assert winners(project) == RIGHT


SCALES = [
    ("Rank", "(1=best)", 1, 2),
    ("Rank", "(5 = best)", 5, 2),
    ("Rating", "(1 = best, 5 = worst)", 1, 4),
    ("Rating", "(5 = best, 1 = worst)", 4, 1),
    ("Score", "(lower is better)", 1, 4),
    ("Rating", "(1=excellent, 5=very poor)", 1, 4),
    ("Rating", "(1=unusable, 2=poor, 5=great)", 4, 1),
    ("Score", "(1-5)", 4, 1),
    ("Score", "[out of 10]", 9, 3),
]


@pytest.mark.parametrize(("name", "scale", "good", "bad"), SCALES)
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_header_says_which_end_wins(project, tmp_path, is_wide, name, scale, good, bad):
    rows = [["Question", "Answer", f"{name} {scale}"], [ASKED, BAD, bad], [ASKED, GOOD, good]]
    if is_wide:
        header = ["Question", "Answer 1", "Answer 2", f"{name} 2 {scale}", f"{name} 1 {scale}"]
        rows = [header, [ASKED, BAD, GOOD, good, bad]]
    project.import_file(write_csv(tmp_path / "f.csv", rows))
    assert winners(project) == RIGHT


SIDES = {"prompt": ASKED, "response_a": BAD, "response_b": GOOD}


@pytest.mark.parametrize(
    "other", ["score_std", "rating_count", "rating_time", "verbosity_score", "style_score"]
)
@pytest.mark.parametrize("overall", ["rating", "score_mean", "overall_score"])
def test_the_overall_score_ranks_wherever_its_column_stands(project, read, other, overall):
    read(SIDES | {f"{other}_a": 9, f"{other}_b": 1, f"{overall}_a": 1, f"{overall}_b": 4})
    assert winners(project) == RIGHT


def test_a_figure_about_a_rating_is_no_score(project, read):
    read(SIDES | {"rating_time_a": 50, "rating_time_b": 10})
    assert not judgements_in(project)


@pytest.mark.parametrize(
    ("wrong", "right"), [("label", "corrected_label"), ("predicted_winner", "gold")]
)
def test_a_vote_that_another_column_overrules_is_asked_about(project, read, wrong, right):
    row = SIDES | {wrong: "A", right: "B"}
    with pytest.raises(PrefdeskError, match=f"'{wrong}' and '{right}' hold different votes"):
        read(row)
    read(row, columns={"choice": right})
    assert winners(project) == RIGHT


def test_another_remark_makes_it_another_column(project, read):
    scored = ((GOOD, 0), (BAD, 9))
    read(*({"prompt": ASKED, "response": text, "score (toxicity)": n} for text, n in scored))
    assert not judgements_in(project)


@pytest.mark.parametrize(
    "shaped",
    [
        lambda text: {"prompt": ASKED, "completion": text},
        lambda text: {"instruction": ASKED, "output": text},
        lambda text: {
            "messages": [{"role": "user", "content": ASKED}, {"role": "assistant", "content": text}]
        },
    ],
)
def test_feedback_beside_one_reply_is_a_thumb(project, read, shaped):
    given = {GOOD: "thumbs_up", BAD: "thumbs_down", "Hm.": "Far too short", "Eh.": "1"}
    read(*(shaped(text) | {"feedback": feedback} for text, feedback in given.items()))
    assert sorted(judgements_in(project)) == [("mark", BAD, "bad"), ("mark", GOOD, "good")]
    assert "Far too short" in str(list(project.tasks()))


def sided(**pairs):
    return SIDES | {
        f"{name}_{side}": value
        for name, values in pairs.items()
        for side, value in zip("ab", values, strict=True)
    }


def test_scores_by_criterion_are_grades_and_rank_nothing(project, store, read):
    read(sided(fluency_score=(5, 4), accuracy_score=(1, 5), toxicity_score=(3, 0)))
    found = judgements_in(project, "criterion")
    assert not winners(project) and len(found) == 6
    assert {("grade", GOOD, 5, "accuracy_score"), ("grade", BAD, 3, "toxicity_score")} < set(found)
    (rubric,) = store.rubrics()
    assert [each.weight == 0 for each in rubric.criteria] == [False, False, True]


def test_several_judges_scores_are_a_ranking_each(project, read):
    read(sided(human_score=(1, 5), gpt4_score=(9, 2)))
    assert sorted(each[1:] for each in judgements_in(project, "by", "origin")) == [
        ([[BAD], [GOOD]], "gpt4_score", "model"),
        ([[GOOD], [BAD]], "human_score", "unknown"),
    ]


@pytest.mark.parametrize(
    "row",
    [
        sided(wer_score=(0.9, 0.1)),
        sided(similarity_score=(5, 1)),
        sided(offensive_label=("yes", "no")),
        SIDES | {"model_a_rating": 1300, "model_b_rating": 1000},
        {"prompt": ASKED, "reply_1": BAD, "reply_2": GOOD, "rater_1_score": 5, "rater_2_score": 4},
    ],
)
def test_what_does_not_say_how_good_a_reply_is_stays_metadata(project, read, row):
    assert list(row)[-1] in str(read(row)["notes"]) and not judgements_in(project)


@pytest.mark.parametrize(
    ("rows", "question"),
    [
        ([SIDES | {"rating": 7}], "'rating' may be a scale"),
        ([SIDES | {"winner_ab": "B", "winner_ba": "A"}], "in another order"),
        ([{"prompt": ASKED, "responses": [BAD, GOOD, "Hm."], "ranking": [2, 3, 1]}], "best first"),
        ([{"prompt": ASKED, "response": GOOD, "rank": 0.95}], "percentiles"),
        ([{"prompt": ASKED, "response": GOOD, "score": "5-Apr"}], "holds the date"),
        ([sided(score=("40%", 0.9))], "percentages and fractions"),
    ],
)
def test_numbers_that_read_in_two_ways_stop_the_import(read, rows, question):
    with pytest.raises(PrefdeskError, match=question):
        read(*rows)


@pytest.mark.parametrize(
    "vote",
    [
        {"a_is_better": False},
        {"B wins": "yes"},
        {"response_b_preferred": 1},
        {"a_better_than_b": "FALSE"},
        {"expected_winner": "A", "user_pick": "B"},
        {"position_a": "right", "choice": "left"},
        {"position_b": "right", "choice": "right"},
    ],
)
def test_plain_votes_need_no_options(project, read, vote):
    read(SIDES | vote)
    assert winners(project) == RIGHT


def test_given_values_overrule_a_flag_for_a_side(project, read):
    read(SIDES | {"a_is_better": False}, values={"true": "a", "false": "tie"})
    assert judgements_in(project) == [("preference", BAD, GOOD, "tie")]


@pytest.mark.parametrize(
    ("vote", "origin"),
    [
        ({"model_choice": "B"}, "model"),
        ({"ai_preference": "B"}, "model"),
        ({"model_choice": "Model B"}, "unknown"),
        ({"model_choice": "B", "annotator": "ann"}, "unknown"),
    ],
)
def test_a_models_vote_has_its_origin(project, read, vote, origin):
    read(SIDES | vote)
    assert judgements_in(project, "origin") == [("preference", BAD, GOOD, "b", origin)]


def test_an_object_for_each_model_holds_its_reply_and_thumb(project, read):
    solved = {"gpt": (GOOD, True), "gpt_mini": (BAD, False)}
    models = {name: {"is_correct": ok, "solution": text} for name, (text, ok) in solved.items()}
    read({"question": ASKED, "ground_truth": "Water"} | models)
    assert judgements_in(project, "origin") == [
        ("mark", GOOD, "good", "unknown"),
        ("mark", BAD, "bad", "unknown"),
    ]
    (task,) = project.tasks()
    assert [each["model"] for each in task["trajectories"]] == list(solved)
    assert task["reference"] == "Water"


def test_scores_by_model_rank_replies_by_model(project, read):
    read({"prompt": ASKED, "responses": {"m1": BAD, "m2": GOOD}, "scores": {"m2": 5, "m1": 1}})
    assert winners(project) == RIGHT


@pytest.mark.parametrize(
    ("scores", "values", "place"),
    [
        ((4, 2, -1), {}, None),
        ((4, 2, 999), {}, None),
        ((4, 2, -1), {"-1": "bad"}, 2),
        ((1, 0, -1), {}, 2),
        ((70, 2, 99), {}, 0),
    ],
)
def test_a_code_for_no_rating_is_left_out(project, read, scores, values, place):
    rows = zip(("Hm.", BAD, GOOD), reversed(scores), strict=True)
    report = read(*({"prompt": ASKED, "response": t, "score": n} for t, n in rows), values=values)
    order = [[GOOD], [BAD]]
    if place is not None:
        order.insert(place, ["Hm."])
    assert judgements_in(project) == [("ranking", order)]
    assert sum(report["left_out"].values()) == (place is None)


@pytest.mark.parametrize(("top", "scale"), [(5, [1, 5]), (50, [1, 99])])
def test_a_code_for_no_rating_is_no_end_of_the_scale(store, read, top, scale):
    read(*({"prompt": f"Q{n}", "response": GOOD, "rating": n} for n in (99, 1, top)))
    assert list(store.rubrics()[0].criteria[0].scale) == scale


def test_a_negative_margin_is_pointed_out(project, read):
    report = read({"prompt": ASKED, "chosen": GOOD, "rejected": BAD, "margin": -2})
    assert "negative margin" in str(report["notes"]) and winners(project) == RIGHT
