"""Fill a panoramic view with a model of flat pictures, on the faces of a cube (RoamScene3D III-C3)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from ..graph.graph import SceneGraph
from ..sphere.cameras import CUBE, Camera, sample_view
from ..sphere.directions import panorama_rays
from ..sphere.images import Sampler, match_border
from ..surface.surface import ORIGIN, Surface
from . import classical
from .inpainter import Canvas

SPREAD = math.tan(math.radians(50))  # wider than the cube, so that each face sees into its neighbours
THINNEST, GROWTH = 11 / 512, 9 / 512  # of a face's side: thinner holes keep the classical fill; masks grow by half this


class Painter(Protocol):
    @property
    def size(self) -> int:
        """Pixels along a side of the pictures that it takes."""

    def __call__(self, images: np.ndarray, masks: np.ndarray, prompts: Sequence[str], motion: np.ndarray) -> np.ndarray:
        """Bytes [N, S, S, 3], repainted within masks [N, S, S]. `motion` [N, 6] is a translation and an axis."""


@dataclass(frozen=True)
class FaceFill:
    """Faces that share no hole are painted together. One that does waits, and continues what its neighbour painted."""

    painter: Painter
    graph: SceneGraph
    prompt: str  # for where the graph has nothing to say
    extent: float  # metres from floor to ceiling, the unit of motion
    min_share: float  # of a face; smaller holes keep the classical fill

    def __call__(self, canvas: Canvas) -> np.ndarray:
        image, pending = classical.fill(canvas), canvas.holes.mask.copy()
        rays = panorama_rays(len(image)).reshape(-1, 3)
        waiting = face_cameras(self.painter.size)
        while waiting:
            batch, later, taken = [], [], np.zeros(pending.size, bool)
            for camera in waiting:
                if (mask := face_mask(camera, pending, self.min_share)) is None:
                    continue
                holes = np.flatnonzero(pending)
                index, places = camera.find(rays[holes])
                inside = sample_view(mask.astype(np.float32), places) > 0.5
                pixels = holes[index[inside]]
                if taken[pixels].any():
                    later.append(camera)
                elif len(pixels):
                    taken[pixels] = True
                    batch.append((camera, mask, pixels, places[inside]))
            if batch:
                self._paint(canvas, image, *zip(*batch, strict=True))
            pending.flat[taken], waiting = False, later
        return image

    def _paint(
        self,
        canvas: Canvas,
        image: np.ndarray,
        cameras: Sequence[Camera],
        masks: Sequence[np.ndarray],
        pixels: Sequence[np.ndarray],
        places: Sequence[np.ndarray],
    ) -> None:
        view, sampler, rays = canvas.view, Sampler(image), panorama_rays(len(image)).reshape(-1, 3)
        faces = np.stack([sampler(camera.rays()) for camera in cameras])
        middles = [view.position + np.median(rays[own] * view.distance.take(own)[:, None], 0) for own in pixels]
        prompts = [self.graph.prompt_near(middle) or self.prompt for middle in middles]
        motion = np.array([motion_of(-view.position / self.extent, camera) for camera in cameras])
        painted = self.painter(faces, np.stack(masks), prompts, motion)
        side = min(self.painter.size, round(0.75 * len(image)))  # about the panorama's own resolution
        for result, face, mask, own, at in zip(painted, faces, masks, pixels, places, strict=True):
            matched = cv2.resize(match_border(result, face, ~mask), (side, side), interpolation=cv2.INTER_AREA)
            image.reshape(-1, 3)[own] = sample_view(matched, at)


def face_cameras(size: int) -> list[Camera]:
    return [Camera(ORIGIN, axes, size, SPREAD) for axes in CUBE]


def face_mask(camera: Camera, pending: np.ndarray, min_share: float) -> np.ndarray | None:
    """Where a face is to be painted, given a panorama's holes; None if too little of it is."""
    holes = (Sampler(pending.astype(np.float32))(camera.rays()) > 0.5).view(np.uint8)
    wide = cv2.morphologyEx(holes, cv2.MORPH_OPEN, _disc(THINNEST * camera.size))
    rim = round(camera.size * (1 - 1 / SPREAD) / 2)  # its neighbours' to paint, unless a hole runs into it
    if wide[rim:-rim, rim:-rim].mean() <= min_share:
        return None
    return cv2.dilate(wide, _disc(GROWTH * camera.size)) > 0


def motion_of(translation: np.ndarray, camera: Camera) -> np.ndarray:
    return np.concatenate([translation, camera.axes[2]], dtype=np.float32)


def vertical_extent(surface: Surface) -> float:
    """From the nadir to the zenith, by the five rows at each. Under open sky, twice the camera's height."""
    above, below = (float(np.median(rows)) for rows in np.array_split(surface.layers[0].distance[np.r_[:5, -5:0]], 2))
    return below + (above if above < surface.sky else below)


def _disc(diameter: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(diameter) | 1,) * 2)
