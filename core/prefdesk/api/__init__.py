"""The Python API."""

from prefdesk.api.project import Project, open_project
from prefdesk.api.rewards import Reward, load_reward
from prefdesk.api.servers import trust_server

__all__ = ["Project", "Reward", "load_reward", "open_project", "trust_server"]
