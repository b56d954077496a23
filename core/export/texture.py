"""Paint a sheet of triangles from a picture of the splats."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from ..splat.render import Renderer
from ..surface.raycast import Raycaster
from .charts import SAME, Chart
from .triangles import Sheet

FINER = 1.5  # texels to a pixel of the chart
SEARCH = 1.5, 3, 6, 12  # pixels away that a colour is looked for


def bake(sheet: Sheet, renderer: Renderer) -> tuple[np.ndarray, np.ndarray]:
    """A picture, and [N, 3, 2] texture coordinates in it.

    Viewers spread a texture evenly over a triangle, where the camera saw it in perspective, so each texel is fetched
    from where the camera saw its point.
    """
    camera = replace(sheet.chart.camera, size=int(FINER * sheet.chart.camera.size))
    rgba, scale = renderer.view(camera).cpu().numpy(), camera.size / sheet.chart.camera.size
    rgba = rgba + 0.05 * cv2.blur(rgba, (15, 15))  # triangles overhang an outline a little, and would be black there
    picture = (255 * rgba[..., :3] / rgba[..., 3:].clip(min=1e-6)).clip(0, 255).round().astype(np.uint8)
    corners = ((sheet.pixels + 0.5) * scale - 0.5).astype(np.float32)
    low, high = corners.min((0, 1)).astype(int), np.ceil(corners.max((0, 1))).astype(int) + 1
    texels = np.stack(np.meshgrid(*map(np.arange, low, high)), -1).astype(np.float32)
    flat = texels.reshape(-1, 2)
    origins = np.pad(flat, ((0, 0), (0, 1)), constant_values=-1)
    hits = Raycaster(np.pad(corners, ((0, 0), (0, 0), (0, 1))))(origins, np.broadcast_to([0, 0, 1], origins.shape))
    hit = hits.triangle >= 0
    triangle, u, v = hits.triangle[hit], hits.u[hit], hits.v[hit]
    weights = np.stack([1 - u - v, u, v], 1) / sheet.inverse[triangle]
    depths = weights.sum(1)
    places = np.einsum("nc,ncd->nd", weights, sheet.pixels[triangle].astype(np.float32)) / depths[:, None]
    flat[hit] = (_uncovered(sheet.chart, places, depths) + 0.5) * scale - 0.5
    baked = cv2.remap(picture, texels, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    # Far from any triangle, one colour costs a JPEG next to nothing.
    baked[cv2.dilate(hit.reshape(baked.shape[:2]).view(np.uint8), np.ones((33, 33), np.uint8)) == 0] = 128
    return baked, (corners + 0.5 - low) / (high - low)


def _uncovered(chart: Chart, places: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Move [N, 2] places off anything nearer than their depths, whose outline would else be printed behind it."""
    nearest = cv2.dilate(chart.nearest, np.ones((3, 3), np.uint8))

    def ratio(grid: np.ndarray, at: np.ndarray, depth: np.ndarray) -> np.ndarray:
        u, v = np.rint(at).astype(np.intp).clip(0, len(grid) - 1).T
        return grid[v, u] * depth

    covered = np.flatnonzero(ratio(nearest, places, depths) > 1 + 3 * SAME)
    for radius, turn in product(SEARCH, np.arange(8) * np.pi / 4):
        tried, depth = places[covered] + radius * np.array([np.cos(turn), np.sin(turn)]), depths[covered]
        clear = (ratio(nearest, tried, depth) < 1 + 2 * SAME) & (ratio(chart.inverse, tried, depth) > 1 - 2 * SAME)
        places[covered[clear]], covered = tried[clear], covered[~clear]
    return places
