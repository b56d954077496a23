"""Splats laid out by hand, so that what a camera should see of them is known without fitting."""

import numpy as np
import torch

from panoroam.core.splat.splats import Splats

import truth


def splats(means, scales, colours):
    """Nearly opaque, and lined up with the world's axes; colours are bytes."""
    count = len(means)
    fields = means, np.broadcast_to(scales, (count, 3)), [[1, 0, 0, 0]] * count, [0.98] * count
    fields += (np.broadcast_to(colours, (count, 3)) / 255,)
    return Splats(*(torch.tensor(np.array(field), dtype=torch.float32) for field in fields))


def box(corners, step, colour=None):
    """Its six sides; with no colour, those of the analytic room."""
    sides = []
    for axis in range(3):
        for level in corners[:, axis]:
            lines = [np.arange(low + step / 2, high, step) for low, high in corners.T]
            lines[axis] = [level]
            means = np.stack(np.meshgrid(*lines), -1).reshape(-1, 3)
            rays = (means / np.linalg.norm(means, axis=1, keepdims=True))[None]
            colours = truth.cast(np.zeros(3), rays, pillar=False)[0][0] if colour is None else colour
            sides.append(splats(means, np.where(np.arange(3) == axis, 1e-3, 0.6 * step), colours))
    return Splats.join(sides)


def room(step):
    return Splats.join([box(truth.ROOM, step), box(truth.PILLAR, step / 2, truth.GREEN)])
