"""Write argilla-nested.json, argilla-flat.json and argilla-disk with argilla 2.8.0.

No server runs: a mock client hands the SDK its own record models, and the SDK exports them.
"""

import json
import shutil
from pathlib import Path
from unittest import mock
from uuid import UUID

import argilla as rg

SAMPLES = Path(__file__).resolve().parent.parent
FIRST, SECOND = UUID(int=1), UUID(int=2)


def settings():
    sides = {"response_a": "Response A", "response_b": "Response B"}
    return rg.Settings(
        guidelines="Pick the better response.",
        fields=[
            rg.TextField("prompt"),
            rg.TextField("response_a"),
            rg.TextField("response_b"),
            rg.ChatField("chat", required=False),
        ],
        questions=[
            rg.LabelQuestion("preferred", labels=sides),
            rg.RankingQuestion("order", values=sides, required=False),
            rg.RatingQuestion("quality", values=[1, 2, 3, 4, 5], required=False),
            rg.SpanQuestion("errors", field="response_a", labels=["wrong"], required=False),
            rg.MultiLabelQuestion("flaws", labels=["false", "terse", "rude"], required=False),
            rg.TextQuestion("comment", required=False),
        ],
        metadata=[rg.TermsMetadataProperty("topic")],
    )


def answers(user, status, **values):
    return [rg.Response(name, value, user, status) for name, value in values.items()]


def records():
    yield rg.Record(
        id="r0",
        fields={
            "prompt": "What colour is the sky?",
            "response_a": "\N{SLIGHTLY SMILING FACE} The sky is green.",
            "response_b": "The sky is blue.",
            "chat": [
                {"role": "user", "content": "Hello."},
                {"role": "assistant", "content": "Hello. Ask away."},
            ],
        },
        metadata={"topic": "nature"},
        responses=answers(
            FIRST,
            "submitted",
            preferred="response_b",
            order=["response_b", "response_a"],
            quality=4,
            errors=[{"label": "wrong", "start": 13, "end": 18}],
            flaws=["false", "terse"],
            comment="The sky is not green.",
        )
        + answers(SECOND, "draft", preferred="response_a", quality=2),
        suggestions=[
            rg.Suggestion("preferred", "response_b", score=0.75, agent="toy-judge"),
            rg.Suggestion("order", ["response_b", "response_a"], agent="toy-judge"),
        ],
    )
    yield rg.Record(
        id="r1",
        fields={"prompt": "What is 2 + 2?", "response_a": "4", "response_b": "5"},
        metadata={"topic": "maths"},
        responses=answers(FIRST, "discarded", preferred="response_b")
        + answers(
            SECOND,
            "submitted",
            preferred="response_a",
            order=[{"value": "response_b", "rank": 2}, {"value": "response_a", "rank": 1}],
            quality=5,
        ),
    )
    yield rg.Record(
        id="r2", fields={"prompt": "Name a fruit.", "response_a": "Pear.", "response_b": "Plum."}
    )


def main():
    client = mock.Mock()
    client.workspaces.default.id = UUID(int=3)
    rg.Argilla._set_default(client)
    dataset = rg.Dataset("pairs", settings=settings(), client=client)
    for number, question in enumerate(dataset.questions):
        question.id = UUID(int=10 + number)

    def stored(offset, **_):
        models = []
        for number, record in enumerate(records()):
            record.dataset = dataset
            model = record.api_model()
            model.id = UUID(int=100 + number)
            model.status = "completed" if model.responses else "pending"
            models.append(model)
        return models[offset:]

    client.api.records.list = stored
    for name, flatten in [("nested", False), ("flat", True)]:
        rows = dataset.records.to_list(flatten=flatten)
        (SAMPLES / f"argilla-{name}.json").write_text(json.dumps(rows, indent=1) + "\n")
    disk = SAMPLES / "argilla-disk"
    shutil.rmtree(disk, ignore_errors=True)
    disk.mkdir()
    dataset.to_disk(str(disk))


if __name__ == "__main__":
    main()
