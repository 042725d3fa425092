"""Evaluations of served models whose replies are known, so that every figure is too."""

from collections import Counter
from contextlib import contextmanager
from threading import Lock

from prefdesk.runs.evaluation.queueing import queue_evaluation
from support.programs import queued_here
from support.servers import completion, exacting_server

RIGHT, WRONG = "The answer is 7", "The answer is 8"


def questions(number=10, **fields):
    """The even ones are from the source `even`."""
    return [
        {"prompt": f"Question {n}", "reference": "7", "source": ("even", "odd")[n % 2]} | fields
        for n in range(number)
    ]


@contextmanager
def known_models():
    """`right` always is. `half` passes one of any two replies to an even question, and no other.

    `patchy` refuses questions 0 and 1, and is cut off on question 2.
    """
    asked, lock = Counter(), Lock()

    def respond(body):
        model = body["model"]
        number = int(body["messages"][-1]["content"].split()[1])
        with lock:
            asked[model, number] += 1
            is_first = asked[model, number] % 2
        if model == "half":
            return completion(RIGHT if is_first and not number % 2 else WRONG)
        if model == "patchy" and number < 3:
            return completion("Well", "length") if number == 2 else (400, {"error": "no"})
        return completion(RIGHT)

    with exacting_server(respond) as served:
        yield served


def evaluate_here(project, *subjects, **keys):
    """Gives the run."""
    keys = {"device": "cpu"} | keys
    return queued_here(project, lambda: queue_evaluation(project.folder, subjects, keys))
