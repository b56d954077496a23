"""A room worked out with pencil-and-paper geometry. It shares no code with the product.

Every wall has its own colour, so a scene that is turned, mirrored or upside down cannot pass for it.
"""

import numpy as np
from plyfile import PlyData

ROOM = np.array([[-2.5, -1.4, -2.0], [3.5, 1.3, 3.0]])
PILLAR = np.array([[1.4, -1.4, -0.3], [1.7, 0.3, 0.3]])
BACK, FLOOR, LEFT = (200, 200, 40), (120, 120, 120), (40, 200, 200)
FRONT, CEILING, RIGHT = (200, 40, 40), (240, 240, 240), (40, 40, 200)
GREEN = (20, 220, 20)
STRIPE = 0.2  # metres; the floor alternates by 60 levels, across z


def rays(height):
    longitude = 2 * np.pi * ((np.arange(2 * height) + 0.5) / (2 * height) - 0.5)
    latitude = np.pi * (0.5 - (np.arange(height) + 0.5) / height)[:, None]
    parts = np.cos(latitude) * np.cos(longitude), np.sin(latitude), np.cos(latitude) * np.sin(longitude)
    return np.stack(np.broadcast_arrays(*parts), -1)


def cast(position, directions, pillar=True):
    """Bytes and metres along unit rays."""
    directions = np.where(directions == 0, 1e-12, directions)
    exits = ((ROOM[:, None, None] - position) / directions).max(0)
    axis, distance = exits.argmin(-1), exits.min(-1)
    side = np.take_along_axis(directions, axis[..., None], -1)[..., 0] > 0
    image = np.array([BACK, FLOOR, LEFT, FRONT, CEILING, RIGHT])[axis + 3 * side]
    z = position[2] + directions[..., 2] * distance
    image += (((axis == 1) & ~side) * np.where(z // STRIPE % 2, 30, -30))[..., None]
    if pillar:
        slabs = (PILLAR[:, None, None] - position) / directions
        enter, leave = slabs.min(0).max(-1), slabs.max(0).min(-1)
        hit = (enter > 0) & (enter < leave) & (enter < distance)
        image[hit], distance[hit] = GREEN, enter[hit]
    return image.astype(np.uint8), distance.astype(np.float32)


def gap(points):
    """Metres from each point inside the room to the nearest wall or the pillar."""
    to_pillar = np.linalg.norm(np.maximum(np.maximum(PILLAR[0] - points, points - PILLAR[1]), 0), axis=-1)
    return np.minimum(np.abs(np.minimum(points - ROOM[0], ROOM[1] - points).min(-1)), to_pillar)


def assert_file_shows_the_room(path):
    """Read a .ply with someone else's reader: right, down, forward, with each wall where it belongs."""
    rows = PlyData.read(str(path))["vertex"].data
    positions = np.stack([rows[axis] for axis in "xyz"], 1)
    colours = 255 * (0.5 + 0.28209479 * np.stack([rows[f"f_dc_{i}"] for i in range(3)], 1))
    walls = [(0, 3.0, RIGHT), (0, -2.0, LEFT), (1, 1.4, FLOOR), (1, -1.3, CEILING), (2, 3.5, FRONT), (2, -2.5, BACK)]
    for axis, offset, colour in walls:
        on = np.abs(positions[:, axis] - offset) < 0.02
        assert on.sum() > 300
        np.testing.assert_allclose(colours[on].mean(0), colour, atol=25)
