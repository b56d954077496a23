"""Find a graph's things in the panorama: masks from a segmenter, names from a labeller, boxes from depth."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import cv2
import numpy as np

from ..base.progress import Progress, track
from ..sphere.cameras import Camera, look
from ..sphere.directions import dot, even_directions, panorama_rays, to_pixels, unit
from ..sphere.images import Sampler, dilate
from ..surface.surface import ORIGIN
from .describe import STRUCTURE, is_structure
from .graph import MAX_BOXES, SceneGraph
from .solids import HEIGHT, Solids

PROMPTS, ON_STRUCTURE = 1500, 10  # directions that may be tried; on floors and walls, one in this many
MOST_PROMPTS = 320
MIN_PIXELS, SAME = 24, 0.7  # of a mask; and the overlap at which two are one
OUTWARD = np.array([[-1], [1]])
CROP, SURE, VERY_SURE = 224, 0.5, 0.9
WALL = 4.0  # metres; a flat mask with a longer diagonal is a wall or a floor, whatever stands before it
BACKGROUND = (*STRUCTURE[:5], "background")


class Segmenter(Protocol):
    def __call__(self, image: np.ndarray, points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """For square bytes and [P, 2] places from 0 to 1: masks [M, size, size], and how good each is."""


class Labeller(Protocol):
    def __call__(self, crops: Sequence[np.ndarray], names: Sequence[str]) -> np.ndarray:
        """[crops, names] probabilities."""


def segment(image: np.ndarray, solids: Solids, segmenter: Segmenter, progress: Progress) -> np.ndarray:
    """Masks [M, H, 2H], largest first.

    The segmenter sees four overlapping halves of the panorama, and each point is asked in the one that has it near the
    middle. So nothing under 90 degrees wide is ever cut, at the seam or elsewhere.
    """
    columns, rows = np.rint(to_pixels(even_directions(PROMPTS), HEIGHT)).astype(int).T
    columns, rows = columns % (2 * HEIGHT), rows.clip(0, HEIGHT - 1)
    sparse = np.random.default_rng(0).integers(ON_STRUCTURE, size=PROMPTS) == 0
    asked = np.flatnonzero(solids.solid[rows, columns] & (sparse | ~solids.structure[rows, columns]))
    asked = np.random.default_rng(0).permutation(asked)[:MOST_PROMPTS]
    masks, scores = [np.zeros((0, HEIGHT, 2 * HEIGHT), bool)], [np.zeros(0)]
    for turn in track(range(4), "Segmenting", progress):
        across = (columns[asked] - turn * HEIGHT // 2) % (2 * HEIGHT)
        own = (across >= HEIGHT // 4) & (across < 3 * HEIGHT // 4)
        if own.any():
            half = np.roll(image, -(turn * len(image) // 2), 1)[:, : len(image)]
            found, quality = segmenter(half, (np.stack([across, rows[asked]], 1)[own] + 0.5) / HEIGHT, HEIGHT)
            whole = ~found[:, :, [0, -1]].any((1, 2)) & (found.sum((1, 2)) >= MIN_PIXELS)
            masks.append(np.roll(np.pad(found[whole], ((0, 0), (0, 0), (0, HEIGHT))), turn * HEIGHT // 2, 2))
            scores.append(quality[whole])
    kept = _distinct(np.concatenate(masks)[np.argsort(-np.concatenate(scores), kind="stable")])
    return kept[np.argsort(-kept.sum((1, 2)), kind="stable")]


def _distinct(masks: np.ndarray) -> np.ndarray:
    bits, areas = np.packbits(masks.reshape(len(masks), 2 * HEIGHT**2), 1), masks.sum((1, 2))
    kept: list[int] = []
    for index, mask in enumerate(bits):
        shared = ((cv2.norm(mask & bits[other], cv2.NORM_HAMMING), other) for other in kept)
        if all(both < SAME * (areas[index] + areas[other] - both) for both, other in shared):
            kept.append(index)
    return masks[kept]


def locate(graph: SceneGraph, image: np.ndarray, solids: Solids, masks: np.ndarray, labeller: Labeller) -> SceneGraph:
    """Give boxes to the things that have none. A part joins the larger mask of its name whose box holds it."""
    names = list(dict.fromkeys([*graph.things, *BACKGROUND]))
    sampler = Sampler(image)
    chances = labeller([_crop(sampler, mask) for mask in masks], names) if len(masks) else np.zeros((0, len(names)))
    found: dict[str, list[np.ndarray]] = {
        name: [] for name in graph.things if name not in graph.located and (not is_structure(name) or "window" in name)
    }
    taken = np.zeros(solids.solid.shape, bool)
    for mask, chance in zip(masks, chances, strict=True):
        name, part = names[chance.argmax()], taken[mask].mean() > 0.8  # a seat alone looks much like a table
        if chance.max() >= (VERY_SURE if part else SURE) and name in found and (box := solids.box(mask)) is not None:
            if solids.structure[mask].mean() > 0.8 and np.linalg.norm(box[1] - box[0]) > WALL:
                continue
            taken |= mask
            host = next((other for other in found[name] if _share_inside(box, other) > 0.6), None)
            if host is None:
                found[name].append(box)
            else:
                host[:] = np.minimum(host[0], box[0]), np.maximum(host[1], box[1])
    boxed = {
        name: replace(graph.things[name], boxes=np.array(boxes[:MAX_BOXES])) for name, boxes in found.items() if boxes
    }
    return replace(graph, things=graph.things | boxed)


def _share_inside(box: np.ndarray, other: np.ndarray) -> float:
    (low, high), (other_low, other_high) = box + 0.02 * OUTWARD, other + 0.1 * OUTWARD  # a picture has no depth
    return float((np.minimum(high, other_high) - np.maximum(low, other_low)).clip(min=0).prod() / (high - low).prod())


def _crop(sampler: Sampler, mask: np.ndarray) -> np.ndarray:
    """A flat view of the mask, with what surrounds it faded."""
    rays = panorama_rays(HEIGHT)[mask]
    x, y, z = centre = unit(rays.mean(0))
    reach = min(math.acos(min(dot(rays, centre).min(), 1)) + 0.02, 1.1)
    view = Camera(ORIGIN, look(math.atan2(z, x), math.asin(y)), CROP, math.tan(reach)).rays()
    inside = Sampler(dilate(mask, 1).astype(np.float32))(view).clip(0.25, 1)[..., None]
    return (inside * sampler(view) + (1 - inside) * 128).astype(np.uint8)
