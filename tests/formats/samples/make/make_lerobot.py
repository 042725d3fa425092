"""Write the LeRobot samples.

Under lerobot 0.3.3 this writes lerobot-v2; under lerobot 0.4.4, lerobot-v3 and lerobot-v3-images.
"""

import shutil
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

SAMPLES = Path(__file__).resolve().parent.parent
EPISODES = [(5, "Push the block"), (6, "Push the block"), (7, "Lift the cup")]
V2 = CODEBASE_VERSION == "v2.1"


def grey(camera, episode, t):
    level = 40 * episode + 8 * t
    return level if camera == "top" else 255 - level


def write(name, cameras, size, videos):
    root = SAMPLES / name
    shutil.rmtree(root, ignore_errors=True)
    features = {
        "observation.state": {"dtype": "float32", "shape": (2,), "names": ["episode", "step"]},
        "action": {"dtype": "float32", "shape": (2,), "names": ["dx", "dy"]},
        "next.reward": {"dtype": "float32", "shape": (1,), "names": None},
    }
    for camera in cameras:
        features[f"observation.images.{camera}"] = {
            "dtype": "video" if videos else "image",
            "shape": (size, size, 3),
            "names": ["height", "width", "channels"],
        }
    dataset = LeRobotDataset.create(
        f"samples/{name}", fps=10, features=features, root=root, robot_type="toy", use_videos=videos
    )
    for episode, (length, task) in enumerate(EPISODES):
        for t in range(length):
            frame = {
                "observation.state": np.float32([episode, t]),
                "action": np.float32([t / 2, episode + 10]),
                "next.reward": np.float32([episode + t / 4]),
            }
            for camera in cameras:
                image = np.full((size, size, 3), grey(camera, episode, t), np.uint8)
                frame[f"observation.images.{camera}"] = image
            if V2:
                dataset.add_frame(frame, task=task)
            else:
                dataset.add_frame({**frame, "task": task})
        dataset.save_episode()
    if not V2:
        dataset.finalize()


if __name__ == "__main__":
    if V2:
        write("lerobot-v2", ["top"], 64, videos=True)
    else:
        write("lerobot-v3", ["top", "wrist"], 64, videos=True)
        write("lerobot-v3-images", ["top"], 16, videos=False)
