"""Write minari-hdf5 and minari-arrow with minari 0.5.4."""

import os
import shutil
import tempfile
from pathlib import Path

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

SAMPLES = Path(__file__).resolve().parent.parent
# 32x32 is the smallest image that minari stores as JPEG.
OBSERVATIONS = spaces.Dict(
    state=spaces.Box(0, 10, (2,), np.float32),
    image=spaces.Box(0, 255, (32, 32, 3), np.uint8),
)


def buffer(episode, steps, discrete):
    seen = range(steps + 1)
    ends = [t == steps - 1 for t in range(steps)]
    box = np.float32([[t / 2, episode + 10] for t in range(steps)])
    return EpisodeBuffer(
        id=episode,
        seed=100 + episode,
        observations={
            "state": np.float32([[episode, t] for t in seen]),
            "image": np.uint8([np.full((32, 32, 3), 40 * episode + 8 * t) for t in seen]),
        },
        actions=(np.arange(steps) + episode) % 4 if discrete else box,
        rewards=[episode + t / 4 for t in range(steps)],
        terminations=[end and episode != 1 for end in ends],
        truncations=[end and episode == 1 for end in ends],
        infos={},
    )


def write(data_format, discrete):
    with tempfile.TemporaryDirectory() as home:
        os.environ["MINARI_DATASETS_PATH"] = home
        minari.create_dataset_from_buffers(
            "toy-v0",
            [buffer(episode, 3 + episode, discrete) for episode in range(3)],
            observation_space=OBSERVATIONS,
            action_space=spaces.Discrete(4) if discrete else spaces.Box(0, 20, (2,), np.float32),
            algorithm_name="formula",
            description="Three invented episodes.",
            data_format=data_format,
        )
        for episode in minari.load_dataset("toy-v0"):
            assert episode.observations["image"][1, 0, 0, 0] == 40 * episode.id + 8
        target = SAMPLES / f"minari-{data_format}"
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(Path(home, "toy-v0"), target)


if __name__ == "__main__":
    write("hdf5", discrete=False)
    write("arrow", discrete=True)
