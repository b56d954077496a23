"""From an explored surface to fitted splats."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import torch

from ..base.progress import Progress
from ..base.settings import ExploreSettings, FitSettings
from ..sphere.cameras import turned_cube
from ..sphere.images import Sampler
from ..splat.fit import Target, fit
from ..splat.seed import backdrop, seed_splats
from ..splat.splats import Splats
from ..surface.surface import ORIGIN, Surface
from ..trajectory.trajectory import Trajectory
from .detail import recoloured
from .explore import viewpoints

FACE = 512  # pixels a side, at most, unless the surface has been given more detail
SEEDED = 0.9  # of the budget; the rest is for densification
SOURCE_EVERY = 3  # steps


def fit_surface(
    surface: Surface, trajectory: Trajectory, settings: FitSettings, device: torch.device, progress: Progress
) -> Splats:
    if surface.original.height > surface.panorama.height:
        surface = recoloured(surface, surface.original)
    # The backdrop is added afterwards, or the fit would let it show through walls of its own colour.
    behind = backdrop(surface)
    budget = settings.max_splats - len(behind)
    progress("Fitting", 0, max(settings.steps, 1))
    seeds = seed_splats(surface, settings, int(SEEDED * budget))
    return Splats.join(
        [fit(seeds, targets_of(surface, trajectory, settings), budget, settings, device, progress), behind]
    )


def face_size(height: int) -> int:
    """Of the views that are fitted to a panorama."""
    return max(min(FACE, height), height // 2)


def targets_of(surface: Surface, trajectory: Trajectory, settings: FitSettings) -> Iterator[Target]:
    """Cube faces without end: of the source panorama, and of the surface from along the path."""
    rng, size = np.random.default_rng(settings.seed), face_size(surface.panorama.height)

    def source() -> Iterator[Target]:
        sampler = Sampler(surface.panorama.image)
        while True:
            yield from (Target(camera, sampler(camera.rays())) for camera in turned_cube(ORIGIN, size, rng))

    def walked() -> Iterator[Target]:
        places = viewpoints(surface, trajectory, settings.cubes, ExploreSettings.lift).reshape(3, -1, 3)
        places = places[rng.integers(3, size=settings.cubes), np.arange(settings.cubes)]
        for position in rng.permutation(places):
            for camera in turned_cube(position, size, rng):
                view = surface.cast(position, camera.rays())
                yield Target(camera, view.image, view.distance > 0)

    from_source, from_path = source(), cycle(walked())  # each view is cast when first needed, and kept
    while True:
        yield next(from_source)
        yield from (next(from_path) for _ in range(SOURCE_EVERY - 1))
