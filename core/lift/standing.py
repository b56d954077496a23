"""Panoramas with distances, of splats that are already there."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..depth.depth import invert
from ..depth.edges import snap
from ..sphere.cameras import CubeStitcher
from ..sphere.images import dilate, erode
from ..splat.splats import Splats
from ..splat.survey import Surveyor
from ..surface.layer import NO_PLANE
from ..surface.surface import NEAREST_SKY, View

STEP = 1.15  # between neighbouring distances, at an outline
_stitcher = lru_cache(maxsize=2)(CubeStitcher)


class Standing:
    def __init__(self, splats: Splats, device: torch.device) -> None:
        self.surveyor = Surveyor(splats, device)

    def view(self, position: np.ndarray, height: int) -> View:
        """The sky, and the backdrop where it shows through a hole, are at distance 0."""
        survey = self.surveyor.survey_around(position, _stitcher(height))
        image = self.surveyor.panorama(position, _stitcher(height))
        inverse = invert(survey.distance)
        # A wall that lets a little through counts as mixed too, but is in its place.
        distance = invert(snap(inverse, survey.mixed & (dilate(inverse, 1) > STEP * erode(inverse, 1)), image))
        distance[distance > 0.9 * NEAREST_SKY] = 0
        plane = np.full(distance.shape, NO_PLANE, np.int8)
        return View(position.astype(np.float32), image, distance, plane, ~survey.invented)


def in_backdrop(splats: Splats) -> Tensor:
    """[N]"""
    far = splats.means.norm(dim=1) > NEAREST_SKY
    return far if splats.invented is None else far & splats.invented
