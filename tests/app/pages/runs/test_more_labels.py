"""The Runs page, while a run asks for more labels on its audits."""

from support.data import kind_pairs
from support.policies import pattern, save_reward
from support.supervised import audits_with_reserves, ended_run, opened, vote, waiting_pairs


def test_it_says_what_it_asks_for_and_why(project, open_window, press, until):
    project.add(kind_pairs())
    save_reward(project, pattern("kind"))
    ended_run(project, reward="mine", steps=20, audit_every=10, audit_pairs=30)
    with opened(project, "grpo-1") as run:
        for step in range(1, 21):
            run.add_step(step, {"reward": step / 20, "kl": 0, "length": 9, "entropy": 1}, [])
    audits_with_reserves(project, "grpo-1", [10, 20])
    window = open_window(project.folder)
    press("Ctrl+6")
    detail = window.workspace.runs.detail
    for step, wins in ((10, 21), (20, 15)):
        vote(project, waiting_pairs(project, step), wins)
    until(lambda: "30 more pairs of step 10 and step 20" in detail.result.title.text())
    assert "70% of 30 pairs at step 10, and 50% of 30" in detail.result.text.text()
    detail.result.remedy.click()
    until(lambda: not detail.isVisible())
