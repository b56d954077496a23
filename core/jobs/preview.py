"""preview.jpg: the scene from where the panorama was not taken."""

import math

import numpy as np

from ..sphere.cameras import Camera, CubeStitcher, look
from ..sphere.directions import length
from ..splat.render import Renderer
from ..trajectory.trajectory import Trajectory


def preview(renderer: Renderer, trajectory: Trajectory, size: int) -> np.ndarray:
    """The panorama from the path's farthest place, above four `size`-pixel views from along it."""
    places = trajectory.sample(24)
    views = [renderer.picture(Camera(places[3 + 6 * n], look(n * math.pi / 2, -0.25), size)) for n in range(4)]
    return np.vstack([renderer.panorama(places[length(places).argmax()], CubeStitcher(2 * size)), np.hstack(views)])
