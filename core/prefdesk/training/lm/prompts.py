"""A run's prompts: which tasks it can use, and the instructions and hints that it adds to them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

from prefdesk.domain.rubric import Criterion
from prefdesk.domain.splits.split import train_and_audit
from prefdesk.domain.steps import SYSTEM_ROLES, as_messages
from prefdesk.domain.task import Task
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.media.pictures import images_are_local
from prefdesk.recipes.keys.common import GeneratingRecipe
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.system.wording import count
from prefdesk.targets.grounding import box_questions
from prefdesk.targets.labels import NEEDS_VISION
from prefdesk.training.backbone.loading import is_vision_language_model
from prefdesk.training.engine.job import Job
from prefdesk.training.lm.limits import R, with_limits


def asking_for_words(job: Job) -> Iterator[TaskData]:
    """The tasks that a policy could answer if it saw pictures. None hears, or makes, audio."""
    given = with_audio = 0
    for task_data in job.all_task_data():
        if not task_data.asks_for_words:
            with_audio += task_data.has_audio
        elif images_are_local(task_data.task.steps):
            given += 1
            yield task_data
    if with_audio and not given:
        raise PrefdeskError("These tasks have audio, and a policy can neither hear nor speak.")
    if with_audio:
        job.say(f"It cannot hear or speak, so it leaves out {count(with_audio, 'task')} with audio")


def answerable(job: Job, recipe: GeneratingRecipe) -> Iterator[TaskData]:
    """The tasks whose prompts the run's model can read, one at a time: they may be millions."""
    reads_images = cache(partial(is_vision_language_model, job.model))
    given = left_out = 0
    for task_data in asking_for_words(job):
        if task_data.is_text or reads_images():
            given += 1
            yield task_data
        else:
            left_out += 1
    if left_out and not given:
        raise PrefdeskError(f"Every prompt has an image, and {recipe.model} {NEEDS_VISION}")
    if left_out:
        job.say(f"{recipe.model} reads no images, so it leaves out {count(left_out, 'prompt')}")


def split_tasks(job: Job, recipe: GeneratingRecipe) -> tuple[list[Task], list[Task]]:
    """Those to train on, and those for audits. A lone task has no such split."""
    if getattr(recipe, "prompts", None) != "boxes":
        tasks = [task_data.task for task_data in answerable(job, recipe)]
    elif not is_vision_language_model(job.model):
        raise PrefdeskError(f"Boxes are in images, and {recipe.model} {NEEDS_VISION}")
    else:
        tasks = _box_tasks(job)
    return train_and_audit(tasks)


def _box_tasks(job: Job) -> list[Task]:
    tasks = [task for task_data in job.all_task_data() for task in box_questions(task_data)]
    if not tasks:
        raise PrefdeskError("Nothing is boxed yet. On the Label page, draw boxes on some images.")
    if not job.resumed_step:  # so that its rollouts can be sent to annotators
        job.send((task.body | task.details[0] for task in tasks), "boxes")
    return tasks


def settle_limits(job: Job, recipe: R) -> R:
    """The recipe with the token limits that it left empty, which the log states."""
    kind = job.device.type
    settled = job.distributed.from_main_process(
        lambda: with_limits(recipe, job.model, kind, job.all_task_data())
    )
    prompt, reply, _ = settled.limits
    job.say(f"A prompt may take {prompt:,} tokens, and a reply {reply:,}")
    return settled


class PromptingKeys(Protocol):
    """The keys of a recipe that `AnswerInstructions` reads."""

    @property
    def answer_format(self) -> str: ...

    @property
    def system_prompt(self) -> str | None: ...


class AnswerInstructions:
    """Makes a prompt ask for an answer in a form that the reward's checks read."""

    def __init__(
        self,
        recipe: PromptingKeys,
        reward: RewardTerms,
        say: Callable[[str], object] = lambda _: None,
    ) -> None:
        self._terms = reward.terms if recipe.answer_format == "auto" else ()
        self._system_prompt = recipe.system_prompt
        self._say = say
        self.added: set[str] = set()  # the sentences that it has added

    def __call__(self, task: Task) -> Task:
        shown = task
        if self._system_prompt and task.steps[0].role not in SYSTEM_ROLES:
            system = {"role": "system", "content": self._system_prompt}
            shown = replace(task, prompt=[system, *as_messages(task.prompt, "user")])
        text = next(filter(None, (term.answer_instruction(shown) for term in self._terms)), "")
        if text and text not in self.added:
            self.added.add(text)
            self._say(f"Prompts that do not say how to mark the answer get this sentence: {text}")
        return hinted(task, text) if text else task


def rubric_hint(unmet: Sequence[Criterion]) -> str:
    lines = [
        f"- Avoid this: {criterion.text}" if criterion.points < 0 else f"- {criterion.text}"
        for criterion in unmet
        if criterion.text.strip()
    ]
    return "\n".join(["Make sure that your reply meets these criteria:", *lines]) if lines else ""


def draft_hint(draft: str) -> str:
    return f"Here is a draft that is not good enough. Write a better reply.\n{draft}"


def hinted(task: Task, hint: str) -> Task:
    if isinstance(task.prompt, str):
        return replace(task, prompt=f"{task.prompt}\n\n{hint}")
    *earlier, last = task.prompt
    if last["role"] == "user" and isinstance(last.get("content"), str):
        return replace(task, prompt=[*earlier, last | {"content": f"{last['content']}\n\n{hint}"}])
    if last["role"] == "user" and isinstance(last.get("content"), list):
        content = [*last["content"], {"type": "text", "text": hint}]
        return replace(task, prompt=[*earlier, last | {"content": content}])
    return task.followed_by([{"role": "user", "content": hint}])
