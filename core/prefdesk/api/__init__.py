"""The Python API."""

from prefdesk.api.project import Project, open_project
from prefdesk.api.rewards import Reward, load_reward
from prefdesk.api.servers import trust_server
from prefdesk.api.trl import TrlCallback, trl_reward

__all__ = [
    "Project",
    "Reward",
    "TrlCallback",
    "load_reward",
    "open_project",
    "trl_reward",
    "trust_server",
]
