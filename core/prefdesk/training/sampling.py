"""The `sample` recipe: its model decides whether it writes replies or draws images."""

from prefdesk.environment.model_cache import pipeline_index
from prefdesk.runs.sample_keys import SampleRecipe
from prefdesk.training.job import Job
from prefdesk.training.loading import adapter_base


def run(job: Job, recipe: SampleRecipe) -> None:
    if pipeline_index(adapter_base(job.model) or job.model):
        from prefdesk.training.images.sample import run as draw  # diffusers may be missing

        draw(job, recipe)
    else:
        from prefdesk.training.policy.sample import run as write

        write(job, recipe)
