"""A furnished room from a seed, with the camera at the origin."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..base.settings import DepthSettings
from . import furniture
from .furniture import WHITE, WOOD, any_colour
from .parts import Part, Triple, box, named
from .room import Room
from .textures import Texture, paint_textures

THICK = 0.12  # metres of wall


def generate_room(seed: int) -> Room:
    rng = np.random.default_rng(seed)
    floor, height = -DepthSettings.camera_height, rng.uniform(2.6, 3.0)
    reach = rng.uniform(2.5, 3.3, 4)  # to the walls ahead, to the right, behind and to the left
    low, high = np.array([-reach[2], floor, -reach[3]]), np.array([reach[0], floor + height, reach[1]])
    parts = [
        box(low - THICK, (high[0] + THICK, floor, high[2] + THICK), (0.7, 0.53, 0.36), Texture.PLANKS),
        box((low[0] - THICK, high[1], low[2] - THICK), high + THICK, WHITE),
    ]
    first, paint = rng.integers(4), any_colour(rng, 0.14, 0.88)
    for role, dress in enumerate((_seating, _window, _library, _doorway)):
        # Each wall is built facing +x, from z = `start` to `end`, and then turned into place.
        side = (first + role) % 4
        yaw, start, end = side * np.pi / 2, -reach[(side + 1) % 4], reach[side - 1]
        at = np.array([reach[side] * np.cos(yaw), floor, reach[side] * np.sin(yaw)])
        skirting = box((0, 0, start), (0.015, 0.11, end), WHITE)
        for part in skirting, *dress(rng, start, end, height, paint):
            parts.append(replace(part.placed(at, yaw + np.pi), thing=part.thing and f"{part.thing} {role}"))
    sunward = (first + 1) * np.pi / 2 + rng.uniform(-0.5, 0.5)
    return Room(parts, paint_textures(rng), np.array([low, high]), np.array([np.cos(sunward), 0.75, np.sin(sunward)]))


def _at(thing: str, parts: list[Part], x: float, z: float, yaw: float = 0.0) -> Iterator[Part]:
    return (part.placed((x, 0, z), yaw) for part in named(thing, parts))


def _seating(rng: np.random.Generator, start: float, end: float, height: float, paint: Triple) -> Iterator[Part]:
    middle = rng.uniform(-0.4, 0.4)
    yield box((-THICK, 0, start), (0, height, end), (0.66, 0.43, 0.35), Texture.BRICK)
    rug = box((0.8, 0, middle - 1.2), (2.3, 0.012, middle + 1.2), any_colour(rng, 0.35, 0.55), Texture.RUG)
    yield from named("rug", [rug])
    yield from _at("sofa", furniture.sofa(rng, 3), 0.1, middle)
    yield from _at("picture", furniture.picture(1.3, 0.8), 0, middle)
    yield from _at("table", furniture.table(rng, 0.55, 1.0, 0.42), 1.3, middle)
    yield from _at("lamp", furniture.lamp(), 0.4, middle + 1.55)


def _window(rng: np.random.Generator, start: float, end: float, height: float, paint: Triple) -> Iterator[Part]:
    half, sill, top = rng.uniform(0.9, 1.2), 0.85, 2.25
    for y0, y1, z0, z1 in (
        (0, height, start, -half),
        (0, height, half, end),
        (0, sill, -half, half),
        (top, height, -half, half),
    ):
        yield box((-THICK, y0, z0), (0, y1, z1), paint)
    yield from (box((-0.07, sill, z - 0.025), (0.01, top, z + 0.025), WHITE) for z in np.linspace(-half, half, 4))
    yield from (box((-0.07, y - 0.025, -half), (0.015, y + 0.025, half), WHITE) for y in (sill, 1.8, top))
    yield from _at("plant", furniture.plant(rng), 0.5, -half - 0.5)
    yield from _at("armchair", furniture.sofa(rng, 1), 0.4, half + 0.2, -0.6)


def _library(rng: np.random.Generator, start: float, end: float, height: float, paint: Triple) -> Iterator[Part]:
    yield box((-THICK, 0, start), (0, height, end), paint)
    yield from _at("bookcase", furniture.bookcase(rng), 0.02, rng.uniform(-1.0, -0.6))
    yield from _at("table", furniture.table(rng, 0.7, 1.3, 0.75), 0.1, 1.1)
    yield from _at("picture", furniture.picture(0.7, 0.55), 0, 1.1)


def _doorway(rng: np.random.Generator, start: float, end: float, height: float, paint: Triple) -> Iterator[Part]:
    door = rng.uniform(-1.2, -0.2)
    yield box((-THICK, 0, start), (0, height, end), paint)
    leaf = [
        box((0, 0, door - 0.52), (0.02, 2.12, door + 0.52), WHITE),
        box((0, 0, door - 0.44), (0.03, 2.04, door + 0.44), WOOD, Texture.GRAIN),
        box((0.03, 1.0, door + 0.26), (0.07, 1.03, door + 0.39), furniture.DARK),
    ]
    yield from named("door", leaf)
    yield from _at("plant", furniture.plant(rng), 0.6, door + 1.5)
