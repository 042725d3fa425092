"""The `sample` recipe: its model decides whether it writes replies or draws images."""

from prefdesk.interpreter.model_cache import pipeline_index
from prefdesk.recipes.methods.sample import SampleRecipe
from prefdesk.training.backbone.loading import adapter_base
from prefdesk.training.engine.job import Job


def run(job: Job, recipe: SampleRecipe) -> None:
    if recipe.server:
        from prefdesk.training.lm.sample_server import run as sample_served

        sample_served(job, recipe, recipe.server)
    elif pipeline_index(adapter_base(job.model) or job.model):
        # Imported here, since diffusers may be missing.
        from prefdesk.training.diffusion.sample import run as sample_images

        sample_images(job, recipe)
    else:
        from prefdesk.training.lm.sample import run as sample_text

        sample_text(job, recipe)
