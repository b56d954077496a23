"""The surface of splats as depth pictures, each of which adds what those before it did not see."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ..base.progress import Progress, track
from ..sphere.cameras import Camera
from ..splat.projection import project, visible
from ..splat.render import Renderer, draw
from ..splat.splats import rotation_columns

SAME = 0.04  # depths within this share of each other are one surface
MIN_NEW = 0.002  # of a picture; one that adds less is left out
OVERLAP = 3  # pixels by which a chart reaches under its neighbours
BEHIND = 0.002  # of its depth, that a later chart stands back so as not to flicker against them


@dataclass(frozen=True)
class Chart:
    camera: Camera
    inverse: np.ndarray  # [S, S] one over the depth along the camera's axis; 0 where there is nothing
    nearest: np.ndarray  # [S, S] the same, of the nearest thing that tints each pixel
    outline: np.ndarray  # [S, S] pixels beside a jump in depth
    wanted: np.ndarray  # [S, S] pixels that this chart is to cover


def unproject(camera: Camera, pixels: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """[..., 2] columns and rows, and [...] inverse depths, to [..., 3] points."""
    places = (pixels + 0.5 - camera.size / 2) / camera.focal
    return camera.position + (places @ camera.axes[:2] + camera.axes[2]) / inverse[..., None]


def find_charts(renderer: Renderer, cameras: list[Camera], whole: int, progress: Progress) -> list[Chart]:
    """The first `whole` cameras keep all that they see."""
    charts: list[Chart] = []
    for number, camera in enumerate(track(cameras, "Surveying", progress)):
        inverse, nearest, outline = _depth(renderer, camera)
        wanted = inverse > 0
        if number >= whole:
            wanted = _unseen(camera, inverse, charts)
            if wanted.mean() < MIN_NEW:
                continue
            wanted = (cv2.dilate(wanted.view(np.uint8), _square(OVERLAP)) > 0) & (inverse > 0)
            inverse = inverse / np.float32(1 + BEHIND)
        if wanted.any():
            charts.append(Chart(camera, inverse, nearest, outline, wanted))
    return charts


def _square(radius: int) -> np.ndarray:
    return np.ones((2 * radius + 1,) * 2, np.uint8)


@torch.no_grad()
def _blend(renderer: Renderer, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per pixel: the inverse depth of the splats' planes, [3] moments of that of their centres, and the coverage."""
    columns = renderer.table.index_select(0, visible(renderer.means, camera)).T.contiguous()
    turn, ellipses = columns.new_tensor(camera.axes), project(columns, camera)
    centres = turn @ (columns[:3] - columns.new_tensor(camera.position)[:, None])
    axes = turn @ rotation_columns(*columns[6:10])  # [3 splat axes, 3, N]
    # A Gaussian peaks, along rays near its centre, on the plane whose normal is its inverse covariance times the ray.
    variances = columns[3:6] ** 2 + (0.3 * centres[2] / camera.focal) ** 2
    normals = (axes * ((axes * centres).sum(1) / variances)[:, None]).sum(0)

    def drawn(values: Tensor) -> tuple[np.ndarray, np.ndarray]:
        ellipses[:, 6:] = values.T
        sums = draw(ellipses, camera.size).cpu().numpy().transpose(2, 0, 1)
        return sums[:3] / sums[3].clip(min=1e-6), sums[3]

    (right, down, forward), cover = drawn(normals / (normals * centres).sum(0))
    offsets = (np.arange(camera.size, dtype=np.float32) + 0.5 - camera.size / 2) / np.float32(camera.focal)
    moments = drawn((1 / centres[2]).expand(3, -1).cumprod(0))[0]
    return right * offsets + down * offsets[:, None] + forward, moments, cover


def _depth(renderer: Renderer, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A chart's `inverse`, `nearest` and `outline`. By splats' centres alone, floors come out lumpy."""
    planes, (mean, square, cube), cover = _blend(renderer, camera)
    planes = planes.clip(0.8 * mean, 1.25 * mean)
    # On an outline a pixel blends two depths, and three moments give both. The one with the greater share is kept.
    variance = (square - mean**2).clip(min=1e-20)
    lean = (cube - 3 * mean * variance - mean**3) / (2 * variance)
    apart = np.hypot(lean, variance**0.5)
    greater = (mean + lean - np.sign(lean) * apart).clip(min=0.05 * mean)
    # A floor seen at a glancing angle blends depths too, but is flat.
    bent = np.abs(planes - cv2.blur(planes, (9, 9))) > SAME / 4 * planes
    blended = (variance > (SAME * mean) ** 2) & (cv2.dilate(bent.view(np.uint8), _square(2)) > 0)
    inverse = cv2.medianBlur(np.where(blended, greater, planes) * (cover > 0.5), 3)
    bend = np.maximum(*(np.abs(cv2.Sobel(inverse, -1, *order, ksize=1)) for order in ((2, 0), (0, 2))))
    return inverse, np.where(blended, mean + lean + apart, inverse), bend > SAME * inverse


def _unseen(camera: Camera, inverse: np.ndarray, charts: list[Chart]) -> np.ndarray:
    """[S, S]: the pixels whose points are hidden from every chart, or outside it, without slivers."""
    rows, columns = np.nonzero(inverse)
    points = unproject(camera, np.stack([columns, rows], 1), inverse[rows, columns]).astype(np.float32)
    for chart in charts:
        other = chart.camera
        x, y, z = other.axes @ (points - other.position.astype(np.float32)).T
        index = np.flatnonzero(np.maximum(np.abs(x), np.abs(y)) < 0.9999 * other.spread * z)
        u, v = ((other.focal * along[index] / z[index] + other.size / 2).astype(np.intp) for along in (x, y))
        ratio = chart.inverse[v, u] * z[index]
        # What stands well in front of a chart is a thing that the chart was too coarse to catch.
        left = np.ones(len(points), bool)
        left[index[chart.wanted[v, u] & (ratio < 1 + SAME) & (ratio > 1 - 2 * SAME)]] = False
        points, rows, columns = points[left], rows[left], columns[left]
    new = np.zeros(inverse.shape, np.uint8)
    new[rows, columns] = 1
    return cv2.morphologyEx(new, cv2.MORPH_OPEN, _square(1)) > 0
