"""Write robomimic.hdf5 with robomimic 0.3.0.

Its dataset_states_to_obs script replays recorded states in a simulator and writes the dataset.
Here a mock that computes observations by formula takes the simulator's place.
"""

import json
import shutil
import tempfile
from argparse import Namespace
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
from robomimic.envs.env_base import EnvBase, EnvType
from robomimic.scripts.dataset_states_to_obs import dataset_states_to_obs
from robomimic.utils import env_utils, file_utils, obs_utils
from robomimic.utils.dataset import SequenceDataset

TARGET = Path(__file__).resolve().parent.parent / "robomimic.hdf5"
DEMOS = ["demo_0", "demo_2", "demo_10"]
ENV_ARGS = {"env_name": "Lift", "type": EnvType.ROBOSUITE_TYPE, "env_kwargs": {"control_freq": 20}}


def simulator():
    state = np.zeros(2)

    def move(to):
        state[:] = to
        episode, t = state
        return {
            "object": np.array([episode, t]),
            "robot0_eef_pos": np.array([t, 2 * t, episode]),
            "frontview_image": np.full((16, 16, 3), 40 * episode + 8 * t, np.uint8),
        }

    env = mock.Mock(spec=EnvBase)
    env.serialize.return_value = ENV_ARGS
    env.reset_to = lambda saved: move(saved["states"])
    env.step = lambda action: (move([state[0], state[1] + 1]), 0, False, {})
    env.get_reward = lambda: state[0] + (state[1] - 1) / 4
    return env


def write_states(path):
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps(ENV_ARGS)
        for episode, name in enumerate(DEMOS):
            steps = range(3 + episode)
            demo = file["data"].create_group(name)
            demo["states"] = np.float64([[episode, t] for t in steps])
            demo["actions"] = np.float64([[t / 2, episode + 10] for t in steps])
            demo.attrs.update(model_file="<mujoco/>", num_samples=len(steps))
    file_utils.create_hdf5_filter_key(path, ["demo_0", "demo_10"], "train")
    file_utils.create_hdf5_filter_key(path, ["demo_2"], "valid")


def main():
    with tempfile.TemporaryDirectory() as folder:
        states = str(Path(folder, "states.hdf5"))
        write_states(states)
        arguments = Namespace(
            dataset=states,
            output_name="out.hdf5",
            n=None,
            camera_names=["frontview"],
            camera_height=16,
            camera_width=16,
            shaped=True,
            done_mode=1,
            copy_rewards=False,
            copy_dones=False,
            compress=False,
            exclude_next_obs=False,
        )
        env = simulator()
        with mock.patch.object(env_utils, "create_env_for_data_processing", return_value=env):
            dataset_states_to_obs(arguments)
        shutil.copy(Path(folder, "out.hdf5"), TARGET)

    keys = {"low_dim": ["object", "robot0_eef_pos"], "rgb": ["frontview_image"]}
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": keys})
    train = SequenceDataset(
        str(TARGET), keys["low_dim"] + keys["rgb"], ["actions"], filter_by_attribute="train"
    )
    assert len(train) == 8
    assert train[7]["obs"]["object"].tolist() == [[2, 4]]


if __name__ == "__main__":
    main()
