"""Rows in the columns of public data sets, and columns of images."""

import json
from pathlib import Path

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import judgements_in, png, winners, write_csv, write_parquet

ASK = "How is tea made?"
GOOD, BAD = "Steep the leaves.", "Freeze a teapot."
HELPSTEER = {"correctness": 2, "coherence": 3, "complexity": 1, "verbosity": 4}
POST = {"id": "p1", "title": "Tea", "post": ASK, "article": None}


def turn(role, content):
    return {"role": role, "content": content}


def chat(reply):
    return [turn("user", ASK), turn("assistant", reply)]


def summaries(*texts):
    return [{"text": text, "policy": f"m{len(text)}", "note": None} for text in texts]


def both_ways(row, first, second, for_first, for_second):
    return [
        row | {first: GOOD, second: BAD} | for_first,
        row | {first: BAD, second: GOOD} | for_second,
    ]


SETS = {
    "HelpSteer2": [
        {"prompt": ASK, "response": text, "helpfulness": n} | HELPSTEER
        for text, n in ((BAD, 0), (GOOD, 4))
    ],
    "HelpSteer2 preferences": both_ways(
        {"prompt": ASK, "preference_statement": "One is better.", "preference_elaboration": "So."},
        *("response_1", "response_2", {"preference_strength": -1}, {"preference_strength": 1}),
    ),
    "HelpSteer3": both_ways(
        {"context": [turn("user", ASK)], "individual_preference": [{"score": 1}]},
        *("response1", "response2", {"overall_preference": -3}, {"overall_preference": 2}),
    ),
    "SHP": both_ways(
        {"history": ASK, "score_A": 5, "score_B": 5},
        *("human_ref_A", "human_ref_B", {"labels": 1}, {"labels": 0}),
    ),
    "WebGPT": both_ways(
        {"question": {"dataset": "eli5", "id": "7", "full_text": ASK}},
        *("answer_0", "answer_1", {"score_0": 0.5, "score_1": -0.5}, {"score_0": -1, "score_1": 1}),
    ),
    "summarize_from_feedback": [
        {"info": POST, "summaries": summaries(GOOD, BAD), "choice": 0, "worker": "w1"},
        {"info": POST, "summaries": summaries(BAD, GOOD), "choice": 1, "worker": "w2"},
    ],
    "Nectar": [
        {
            "prompt": f"\n\nHuman: {ASK}\n\nAssistant: ",
            "answers": [
                {"answer": BAD, "model": "m1", "rank": 2.0},
                {"answer": GOOD, "model": "m2", "rank": 1.0},
            ],
            "source": ["made up"],
            "good_natured": True,
        }
    ],
    "RewardBench": [
        {"prompt": ASK, "chosen": GOOD, "chosen_model": "m1", "rejected": BAD, "subset": "tea"}
    ],
    "RewardBench 2": [
        {"prompt": ASK, "chosen": [GOOD], "rejected": [BAD], "total_completions": 2, "subset": "x"}
    ],
    "MT-Bench": [
        {"model_a": "m1", "model_b": "m2", "winner": "model_b", "judge": "expert_1", "turn": 1}
        | {"conversation_a": chat(BAD), "conversation_b": chat(GOOD)}
    ],
    "Skywork": [{"chosen": chat(GOOD), "rejected": chat(BAD), "source": "made up"}],
    "Stack Exchange": [{"question": ASK, "response_j": GOOD, "response_k": BAD}],
    "JudgeBench": both_ways(
        {"question": ASK}, "response_A", "response_B", {"label": "A>B"}, {"label": "B>A"}
    ),
}


def write_table(path, rows):
    def cell(value):
        return json.dumps(value) if isinstance(value, list | dict) else value

    return write_csv(path, [list(rows[0]), *([cell(row[key]) for key in rows[0]] for row in rows)])


@pytest.mark.parametrize("name", SETS)
def test_the_better_reply_wins_in_every_kind_of_file(project, tmp_path, name):
    for number, write in enumerate((write_lines, write_parquet, write_table)):
        report = project.import_file(write(tmp_path / str(number), SETS[name]))
        assert set(winners(project)) == {(GOOD, BAD)}
        assert not [note for note in report["notes"] if note.startswith(("--values", "With these"))]
        (task,) = project.tasks()
        assert ASK in str(task["prompt"]) and len(task["trajectories"]) == 2


def test_helpsteer_s_turns_are_messages_and_verbosity_is_no_grade(project, tmp_path):
    prompt = f"Hello\n<extra_id_1>Assistant\nHi\n<extra_id_1>User\n{ASK}"
    rows = [row | {"prompt": prompt} for row in SETS["HelpSteer2"]]
    project.import_file(write_lines(tmp_path / "f", rows))
    (task,) = project.tasks()
    assert task["prompt"] == [turn("user", "Hello"), turn("assistant", "Hi"), turn("user", ASK)]
    graded = {each[-1] for each in judgements_in(project, "criterion") if each[0] == "grade"}
    assert graded == {"helpfulness", "correctness", "coherence"}


def test_helpsteer3_s_column_names_alone_do_not_bring_its_scale(project, tmp_path):
    rows = both_ways(
        {"context": "A question about tea?"},
        *("response1", "response2", {"overall_preference": 1}, {"overall_preference": 2}),
    )
    with pytest.raises(PrefdeskError, match="--values 1=a,2=b"):
        project.import_file(write_lines(tmp_path / "f", rows))


def test_an_article_is_summarised_as_a_post_is(project, tmp_path):
    first = SETS["summarize_from_feedback"][0]
    news = first | {"info": {"title": "News", "article": "It rained."}}
    project.import_file(write_lines(tmp_path / "f", [first, news]))
    assert [task["prompt"] for task in project.tasks()] == [f"Tea\n\n{ASK}", "News\n\nIt rained."]


def test_nectar_s_ranks_are_a_model_s(project, tmp_path):
    project.import_file(write_lines(tmp_path / "f", SETS["Nectar"]))
    assert project.stats()["origins"] == {"model": 1}


RED, BLUE = png("red"), png("blue")


def winning_images(project):
    found = []
    for task in project.tasks():
        images = {each["id"]: Path(each["image"]).read_bytes() for each in task["trajectories"]}
        for j in task["judgements"]:
            best = j["order"][0][0] if j["kind"] == "ranking" else j.get(j["choice"])
            found.append(images.get(best, j.get("choice")))
    return found


def prompt_images(project):
    parts = (part for task in project.tasks() for part in task["prompt"][0]["content"])
    return [Path(part["image_url"]["url"]).read_bytes() for part in parts if "image_url" in part]


def test_pick_a_pic(project, tmp_path):
    def row(n, first, second, label, has_label=True):
        about = {"caption": f"red {n}", "image_0_url": "http://127.0.0.1/0.png", "user_id": 4}
        labels = {"label_0": label, "label_1": 1 - label, "has_label": has_label}
        return about | {"jpg_0": first, "jpg_1": second} | labels

    rows = [row(1, RED, BLUE, 1.0), row(2, BLUE, RED, 0.0), row(3, RED, BLUE, 0.5)]
    project.import_file(write_parquet(tmp_path / "f", [*rows, row(4, RED, BLUE, 0.5, False)]))
    assert winning_images(project) == [RED, RED, "tie"]


@pytest.mark.parametrize(
    "row",
    [
        {"file_path": ["blue.png", "red.png"], "human_preference": 1, "contain_name": False},
        {"file_path": ["blue.png", "red.png"], "human_preference": [0, 1], "user_hash": "u"},
        {"image_path": ["blue.png", "red.png"], "rank": [1, 0]},
        {"path1": "red.png", "path2": "blue.png", "choice_dist": [5, 1], "model1": "m"},
        {"image_a": "blue.png", "image_b": "red.png", "winner": "B"},
    ],
)
def test_pairs_of_image_files(project, tmp_path, row):
    (tmp_path / "red.png").write_bytes(RED)
    (tmp_path / "blue.png").write_bytes(BLUE)
    project.import_file(write_lines(tmp_path / "f", [{"prompt": "a red square"} | row]))
    assert winning_images(project) == [RED]


def test_embedded_images_under_other_names_are_suggested_with_their_vote(project, tmp_path):
    rows = [{"caption": "red", "pic_1": BLUE, "pic_2": RED, "winner": "right"}]
    with pytest.raises(PrefdeskError, match=r"--map a=pic_1 --map b=pic_2 --map choice=winner$"):
        project.import_file(write_parquet(tmp_path / "f", rows))


@pytest.mark.parametrize(
    "replies",
    [
        {"chosen": GOOD, "rejected": BAD},
        {"response_a": BAD, "response_b": GOOD, "winner": "B"},
        {"responses": [BAD, GOOD], "scores": [1, 2]},
    ],
)
@pytest.mark.parametrize("is_embedded", [True, False])
def test_an_image_beside_text_replies_is_the_prompt_s(project, tmp_path, replies, is_embedded):
    rows = []
    for name, image in (("red.png", RED), ("blue.png", BLUE)):
        if is_embedded:
            shown = {"image": {"bytes": image, "path": name}, "image_path": f"gone/{name}"}
        else:
            (tmp_path / name).write_bytes(image)
            shown = {"img_path": name}
        rows.append(shown | {"question": "What is this?"} | replies)
    project.import_file(write_parquet(tmp_path / "f", rows))
    assert prompt_images(project) == [RED, BLUE]
    assert winners(project) == [(GOOD, BAD)] * 2


def test_replies_as_an_object_of_lists_beside_an_image(project, tmp_path):
    ratings = [{"Helpfulness": {"Rating": n, "Rationale": "So."}} for n in "15"]
    completions = {"annotations": ratings, "model": ["m1", "m2"], "response": [BAD, GOOD]}
    row = {"prompt": "What is this?", "image": {"bytes": RED, "path": None}, "models": ["m1", "m2"]}
    project.import_file(write_parquet(tmp_path / "f", [row | {"completions": completions}]))
    assert prompt_images(project) == [RED]
    assert [each for each in judgements_in(project) if each[0] == "grade"] == [
        ("grade", BAD, 1),
        ("grade", GOOD, 5),
    ]
    assert [each["model"] for each in next(project.tasks())["trajectories"]] == ["m1", "m2"]


def test_step_dpos_replies_follow_its_initial_steps(project, tmp_path):
    row = {"prompt": "What is 2 + 2 * 3?", "chosen": " 2 + 6 = 8.", "rejected": " 2 + 6 = 9."}
    steps = {"initial_reason_steps": "Step 1: 2 * 3 = 6.\nStep 2:"}
    project.import_file(write_lines(tmp_path / "f", [row | steps]))
    (task,) = project.tasks()
    assert task["prompt"] == "What is 2 + 2 * 3?\n\nStep 1: 2 * 3 = 6.\nStep 2:"
    assert winners(project) == [(row["chosen"], row["rejected"])]
