"""OpenAI's fine-tuning files, whose turns of weight 0 are not to be learned from."""

import pytest


def chat(*weights):
    return [
        message
        for n, weight in enumerate(weights)
        for message in (
            {"role": "user", "content": f"q{n}"},
            {"role": "assistant", "content": f"a{n}", "weight": weight},
        )
    ]


@pytest.mark.parametrize(
    ("weights", "wanted"),
    [
        ((1, 1), [("q0", ["a0 q1 a1"])]),
        ((0, 1), [("q0 a0 q1", ["a1"])]),
        ((1, 0), [("q0", ["a0"])]),
        ((1, 0, 1, 1), [("q0", ["a0"]), ("q0 a0 q1 a1 q2", ["a2 q3 a3"])]),
        ((0,), [("q0", [])]),
    ],
)
def test_only_weighted_turns_are_replies(project, store, weights, wanted):
    def words(steps):
        return " ".join(step.text for step in steps)

    report = project.add([{"messages": chat(*weights)}])
    found = [(words(c.task.steps), [words(t.steps) for t in c.trajectories]) for c in store.cases()]
    assert found == wanted
    assert bool(report["left_out"]) == (weights[-1] == 0)
