"""Furniture. Each piece stands on y = 0 with its back at x = 0, facing +x, and is centred in z."""

import colorsys
from itertools import pairwise, product

import numpy as np

from .parts import Part, Triple, ball, box, lathe, named
from .textures import Texture

WOOD, DARK, WHITE = (0.55, 0.37, 0.22), (0.16, 0.15, 0.15), (0.93, 0.92, 0.89)


def any_colour(rng: np.random.Generator, saturation: float = 0.5, value: float = 0.6) -> Triple:
    return colorsys.hsv_to_rgb(rng.random(), saturation, value)


def _legs(depth: float, width: float, height: float) -> list[Part]:
    places = product((0.03, depth - 0.08), (0.03 - width / 2, width / 2 - 0.08))
    return [box((x, 0, z), (x + 0.05, height, z + 0.05), WOOD, Texture.GRAIN) for x, z in places]


def sofa(rng: np.random.Generator, seats: int) -> list[Part]:
    cloth, half = any_colour(rng), 0.33 * seats
    blocks: list[tuple[Triple, Triple]] = [
        ((0, 0.12, -half), (0.85, 0.32, half)),
        ((0, 0.32, -half), (0.2, 0.85, half)),
    ]
    blocks += [((0, 0.12, z), (0.88, 0.62, z + 0.16)) for z in (-half - 0.16, half)]
    blocks += [((0.2, 0.32, z + 0.01), (0.9, 0.46, z + 0.65)) for z in np.arange(seats) * 0.66 - half]
    cushion = box((0.2, 0.46, 0.08 - half), (0.34, 0.8, 0.48 - half), any_colour(rng, 0.55, 0.9), Texture.RUG)
    return [*(box(*block, cloth, Texture.FABRIC) for block in blocks), cushion, *_legs(0.85, 2 * half + 0.3, 0.12)]


def table(rng: np.random.Generator, depth: float, width: float, height: float) -> list[Part]:
    top = box((0, height - 0.05, -width / 2), (depth, height, width / 2), WOOD, Texture.GRAIN)
    vase = lathe([(0.05, 0), (0.09, 0.08), (0.08, 0.16), (0.03, 0.24), (0.045, 0.28)], any_colour(rng, 0.6, 0.8))
    return [top, *named("vase", [vase.placed((depth / 2, height, width / 5))]), *_legs(depth, width, height - 0.05)]


def bookcase(rng: np.random.Generator) -> list[Part]:
    parts = [box((0, 0, z), (0.32, 1.88, z + 0.03), WHITE) for z in (-0.63, 0.6)]
    parts += [box((0, y, -0.6), (0.32, y + 0.03, 0.6), WHITE) for y in np.linspace(0.05, 1.85, 6)]
    for shelf in np.linspace(0.08, 1.52, 5):
        spines = rng.uniform(-0.6, -0.3) + np.cumsum(rng.uniform(0.03, 0.06, rng.integers(8, 15)))
        for left, right in pairwise(spines):
            corner = rng.uniform(0.2, 0.27), shelf + rng.uniform(0.19, 0.29), right
            parts.append(box((0.02, shelf, left), corner, any_colour(rng, 0.55, rng.uniform(0.35, 0.85))))
    return parts


def plant(rng: np.random.Generator) -> list[Part]:
    parts = [lathe([(0.13, 0), (0.19, 0.36), (0.02, 0.34), (0.015, 0.9)], (0.72, 0.42, 0.3))]
    for _ in range(14):
        leaves = ball(rng.uniform(0.09, 0.15), np.array([0.25, 0.46, 0.22]) * rng.uniform(0.8, 1.3))
        parts.append(leaves.placed(rng.uniform((-0.15, 0.75, -0.15), (0.15, 1.25, 0.15))))
    return parts


def lamp() -> list[Part]:
    stand = lathe([(0.16, 0), (0.16, 0.02), (0.015, 0.04), (0.015, 1.45)], DARK)
    return [stand, lathe([(0.22, 1.35), (0.14, 1.68), (0, 1.68)], (1.0, 0.93, 0.75), Texture.FABRIC)]


def picture(width: float, height: float) -> list[Part]:
    low, high = np.array([0, 1.55 - height / 2, -width / 2]), np.array([0.03, 1.55 + height / 2, width / 2])
    return [box(low, high, DARK), box(low + 0.03, high - (-0.002, 0.03, 0.03), WHITE, Texture.PAINTING)]
