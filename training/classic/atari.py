"""Atari environments with DQN's preprocessing. This is the only module that needs the `atari` extra."""

import ale_py
import cv2
import gymnasium
import numpy as np
from gymnasium import wrappers

from go_engine.errors import UserError
from training.classic.environment import Environment

STACKED_FRAME_COUNT = 4


def create_atari_environment(name: str) -> Environment:
    """Observations are [84, 84, 4] of uint8. Rewards are not clipped, so their sum is the game's score."""
    if not name.startswith("ALE/") or name not in gymnasium.registry:
        raise UserError(f"unknown environment {name!r}; choose go, or an Atari game such as ALE/Pong-v5")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    cv2.setNumThreads(0)  # one frame is too small to resize in parallel
    # AtariPreprocessing does the frame skipping, and it needs only greyscale frames.
    environment: Environment = wrappers.AtariPreprocessing(gymnasium.make(name, frameskip=1, obs_type="grayscale"))
    environment = wrappers.FrameStackObservation(environment, STACKED_FRAME_COUNT)
    channels_last = gymnasium.spaces.Box(0, 255, (84, 84, STACKED_FRAME_COUNT), np.uint8)
    return wrappers.TransformObservation(environment, lambda frames: np.stack(frames, axis=-1), channels_last)
