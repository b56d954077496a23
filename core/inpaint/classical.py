"""Fill without a model: blend the background's border inwards, then carry its texture on.

Texture is cloned tile by tile from the same surface, shifted within its plane in 3D, so boards and tiles keep their
perspective. As in mean-value cloning, only the copy's departure from its own border is added to the blend.
"""

import numpy as np

from ..base.jit import inline, kernel, prange, threaded_kernel
from ..panorama.panorama import to_bytes
from ..sphere.directions import nearest_pixel, panorama_rays, unit
from ..surface.layer import NO_PLANE
from .inpainter import Canvas

TILES = 24  # from pole to pole
CONTEXT, INSIDE = 96, 24  # samples round and within a tile on which a shift is judged
TRIES, REFINEMENTS = 320, 64
MIN_GAIN = 0.5  # of the texture's contrast, kept however poorly the copy lines up


def fill(canvas: Canvas) -> np.ndarray:
    view, holes = canvas.view, canvas.holes
    height = len(view.image)
    colours = view.image.reshape(-1, 3) / np.float32(255)
    points = (panorama_rays(height) * view.distance[..., None]).reshape(-1, 3)  # about the view
    filled = np.einsum("nk,nkc->nc", canvas.weights, colours.take(holes.donors, 0))
    alone = ~canvas.weights.any(1)
    filled[alone] = canvas.planes.colours[view.plane.take(holes.pixels[alone])]

    rows, columns = np.divmod(holes.pixels, 2 * height)
    tile = rows * TILES // height * 2 * TILES + columns * TILES // height
    key = tile * 256 + view.plane.take(holes.pixels)
    order = np.argsort(key, kind="stable")
    starts = np.append(np.unique(key[order], return_index=True)[1], len(order))
    leaders = holes.pixels[order[starts[:-1]]]
    axes = _shift_axes(canvas.planes.normals, view.plane.take(leaders), points[leaders])
    sources = np.where(view.seen & ~holes.mask, view.distance, 0)
    scene = colours, points, sources, view.plane
    _clone(scene, holes.pixels[order], holes.donors[order], canvas.weights[order], starts, axes, order, filled)

    image = view.image.copy()
    image.reshape(-1, 3)[holes.pixels] = to_bytes(filled)
    return image


def _shift_axes(planes: np.ndarray, labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[T, 2, 3] directions within each tile's surface: level and upright on a wall, along the main wall on a floor."""
    normals = np.where((labels == NO_PLANE)[:, None], unit(points), planes[labels])
    main_wall = next((normal for normal in planes[:-1] if abs(normal[1]) < 0.3), np.array([1, 0, 0]))
    first = unit(np.cross(normals, np.where(np.abs(normals[:, 1:2]) > 0.9, main_wall, [0, 1, 0])))
    return np.stack([first, np.cross(normals, first)], 1).astype(np.float32)


# Colours, points, distance where copying is allowed, and plane labels.
Scene = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def _shifted(scene: Scene, pixel: int, shift: np.ndarray, label: int) -> int:
    """The pixel that shows this one's point moved by `shift`; -1 if the source does not show that surface there."""
    _, points, sources, plane = scene
    x, y, z = points[pixel, 0] + shift[0], points[pixel, 1] + shift[1], points[pixel, 2] + shift[2]
    row, column = nearest_pixel(x, y, z, len(sources))
    reach = np.sqrt(x * x + y * y + z * z)
    if plane[row, column] != label or abs(sources[row, column] - reach) > (0.3 if label == NO_PLANE else 0.1) * reach:
        return -1
    return int(row * sources.shape[1] + column)


@kernel
def _judge(scene: Scene, context: np.ndarray, inside: np.ndarray, shift: np.ndarray, label: int) -> tuple[float, float]:
    """A shift's cost, and the correlation of its copy with the picture round the hole."""
    colours = scene[0]
    a = b = aa = bb = ab = tint = found = 0.0
    missed = 0
    for pixel in inside:
        missed += _shifted(scene, pixel, shift, label) < 0
        if missed > len(inside) // 3:
            return np.inf, 0.0
    for pixel in context:
        source = _shifted(scene, pixel, shift, label)
        if source >= 0:
            here, there = _grey(colours, pixel), _grey(colours, source)
            a, b, aa, bb, ab = a + here, b + there, aa + here * here, bb + there * there, ab + here * there
            tint += (colours[pixel, 0] - colours[pixel, 2] - colours[source, 0] + colours[source, 2]) ** 2
            found += 1
    if found < 0.6 * len(context):
        return np.inf, 0.0
    a, b = a / found, b / found
    aa, bb, ab = aa / found - a * a, bb / found - b * b, ab / found - a * b
    # A copy that holds something its own border does not, such as a picture on a wall, is not texture.
    busy = 0.0
    for pixel in inside:
        source = _shifted(scene, pixel, shift, label)
        busy += (_grey(colours, source) - b) ** 2 / len(inside) if source >= 0 else 0.0
    cost = aa + bb - 2 * ab + 0.1 * (a - b) ** 2 + 0.3 * tint / found + 0.5 * max(busy - aa, 0.0) + 1e-5
    return cost * (1 + 3 * missed / len(inside)) * len(context) / found, ab / (max(aa, bb) + 1e-6)


@inline
def _grey(colours: np.ndarray, pixel: int) -> float:
    return float(colours[pixel, 0] + colours[pixel, 1] + colours[pixel, 2]) / 3


@kernel
def _context(scene: Scene, pixels: np.ndarray, donors: np.ndarray, weights: np.ndarray, label: int) -> np.ndarray:
    """Known pixels of the tile's own surface, scattered about its donors."""
    _, _, sources, plane = scene
    height, width = plane.shape
    context, count = np.empty(CONTEXT, np.int64), 0
    for _ in range(8 * CONTEXT):
        n, k = np.random.randint(len(pixels)), np.random.randint(donors.shape[1])
        if np.random.random() < 4 * weights[n, k] and count < CONTEXT:
            v, u = divmod(donors[n, k], width)
            y, x = min(max(v + np.random.randint(-5, 6), 0), height - 1), (u + np.random.randint(-5, 6)) % width
            near = abs(sources[y, x] - sources[v, u]) < 0.2 * sources[v, u]
            context[count] = y * width + x if near and plane[y, x] == label else donors[n, k]
            count += 1
    return context[:count]


@kernel
def _search(
    scene: Scene, context: np.ndarray, inside: np.ndarray, axes: np.ndarray, label: int
) -> tuple[np.ndarray, float]:
    """The best shift found by random search, and the gain for its texture; 0 if nothing can be copied."""
    reach = np.sqrt((scene[1][inside[0]] ** 2).sum())
    shift, best, least, gain = np.zeros(3), np.zeros(3), np.inf, 0.0
    for attempt in range(TRIES + REFINEMENTS):
        if attempt < TRIES:
            size = reach * 0.03 * 25 ** np.random.random()
            angle = np.pi * (np.random.randint(4) / 2 if attempt % 2 else 2 * np.random.random())
        else:
            size, angle = reach * 0.03 * 0.94 ** (attempt - TRIES), 2 * np.pi * np.random.random()
        for axis in range(3):
            shift[axis] = size * (np.cos(angle) * axes[0, axis] + np.sin(angle) * axes[1, axis])
            shift[axis] += best[axis] * (attempt >= TRIES)
        cost, correlation = _judge(scene, context, inside, shift, label)
        if cost < least:
            least, gain = cost, min(max(correlation, MIN_GAIN), 1.0)
            best[:] = shift
    return best, gain


@threaded_kernel
def _clone(
    scene: Scene,
    pixels: np.ndarray,
    donors: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    axes: np.ndarray,
    order: np.ndarray,
    filled: np.ndarray,
) -> None:
    for tile in prange(len(axes)):
        own = slice(starts[tile], starts[tile + 1])
        if starts[tile + 1] - starts[tile] >= INSIDE:
            _clone_tile(scene, pixels[own], donors[own], weights[own], axes[tile], order[own], filled)


@kernel
def _clone_tile(
    scene: Scene,
    pixels: np.ndarray,
    donors: np.ndarray,
    weights: np.ndarray,
    axes: np.ndarray,
    rows: np.ndarray,
    filled: np.ndarray,
) -> None:
    """Add texture to these `rows` of `filled`."""
    np.random.seed(pixels[0])  # per tile, so that the result does not depend on which thread takes it
    colours, label = scene[0], scene[3].flat[pixels[0]]
    context = _context(scene, pixels, donors, weights, label)
    if len(context) < 16:
        return
    shift, gain = _search(scene, context, pixels[:: len(pixels) // INSIDE].copy(), axes, label)
    detail = np.zeros(3)
    for n in range(len(pixels)):
        source, total = _shifted(scene, pixels[n], shift, label), 0.0
        if source < 0 or gain == 0:
            continue
        detail[:] = 0
        for k in range(donors.shape[1]):
            border = _shifted(scene, donors[n, k], shift, label) if weights[n, k] > 0 else -1
            if border >= 0:
                total += weights[n, k]
                for channel in range(3):
                    detail[channel] += weights[n, k] * (colours[source, channel] - colours[border, channel])
        for channel in range(3):
            filled[rows[n], channel] += gain * detail[channel] / max(total, 0.3)
