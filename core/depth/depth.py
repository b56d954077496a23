"""Distance along each ray of a panorama."""

from dataclasses import dataclass

import numpy as np

from ..sphere.directions import latitudes

FARTHEST = 400.0  # metres; the sky must fit behind this and in front of viewers' usual far plane, 1,000
DOME = 10.0  # radius of the `ground` dome, in camera heights


@dataclass(frozen=True)
class Depth:
    distance: np.ndarray  # [H, W] float32 metres; 0 is sky
    predicted: bool = False  # a model's guess, with soft edges and wavy planes, as opposed to rendered or measured
    notes: tuple[str, ...] = ()  # what the user should be told
    unplaced: bool = False  # read from a file without its picture, so not moved as that may have been


def invert(values: np.ndarray) -> np.ndarray:
    """Distance to inverse distance and back; sky stays 0."""
    return np.divide(1, values, out=np.zeros(values.shape, np.float32), where=values > 0)


def downward(height: int) -> np.ndarray:
    """[H, 1] metres that each row's ray drops per metre; a level floor's inverse distance is proportional to it."""
    return -np.sin(latitudes(height))[:, None].astype(np.float32)


def ground(camera_height: float, height: int = 1024) -> Depth:
    """A flat floor under a dome that is centred on it, as HDRI tools project a panorama."""
    drop = downward(height)
    to_dome = camera_height * (drop + np.sqrt(drop**2 + DOME**2 - 1))
    inverse = np.maximum(drop / camera_height, 1 / to_dome)
    return Depth(np.repeat(invert(inverse).clip(max=FARTHEST), 2 * height, 1))
