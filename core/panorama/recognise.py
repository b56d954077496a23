"""What kind of picture a file holds, from its tags, its shape and its looks."""

from pathlib import Path

import cv2
import numpy as np

from ..base.errors import InputError
from ..base.settings import Projection
from .gpano import CURE, Area, GPano
from .placement import CROSS, WHOLE, Placement, same_shape

OVERRULE = "If it does show the whole sphere, set the projection (--projection) to equirectangular"
EXTEND = "To extend a flat photo, give it as --photo, or to Place Photo"
COLUMNS = 256  # at which looks are judged; a narrower picture has too little to go by
ALIKE = 0.6  # the least correlation between two eyes' pictures


def recognise(pixels: np.ndarray, tags: GPano | None, asked: Projection, path: Path) -> Placement:
    """Not yet turned. Raises for what cannot be put on the sphere."""
    shape = pixels.shape[:2]
    if asked == "sweep":
        tall = min(2 * shape[0] / shape[1], 1)
        return Placement(shape, asked, (0, (1 - tall) / 2, 1, tall))
    if asked != "auto":
        return Placement(shape, asked)
    if tags and tags.projection != "equirectangular":
        cause = f"its tags give the projection {tags.projection!r:.30}"
        raise InputError(path, cause, f"Export it as equirectangular. {OVERRULE}")
    if tags and tags.area and (window := _window(tags.area, shape)) != WHOLE:
        return Placement(shape, "sweep", window)
    return Placement(shape, _by_looks(pixels, tags, path))


def doubt(pixels: np.ndarray) -> str | None:
    """Of a 2:1 picture that came without its file: what else it seems to be."""
    try:
        return "is a top-bottom stereo pair" if _by_looks(pixels, None, Path()) == "top-bottom" else None
    except InputError as error:
        return str(error.args[1])


def _window(area: Area, shape: tuple[int, ...]) -> tuple[float, float, float, float]:
    """WHOLE also where the tags no longer describe the picture."""
    left, top = area.left / area.full_width, area.top / area.full_height
    width, height = area.width / area.full_width, area.height / area.full_height
    possible = width < 1.01 and top > -0.01 and top + height < 1.01
    # No camera makes a 2:1 sweep from the very corner: an editor has resized it, and left the full size as it was.
    whole = min(width, height) > 0.99 or (left == top == 0 and same_shape(shape, (1, 2)))
    return (
        (left, top, width, height) if possible and not whole and same_shape(shape, (area.height, area.width)) else WHOLE
    )


def _by_looks(pixels: np.ndarray, tags: GPano | None, path: Path) -> Projection:
    shape, grey = pixels.shape[:2], _grey(pixels, COLUMNS, COLUMNS)
    size, aspect, judged = f"{shape[1]} x {shape[0]}", shape[1] / shape[0], shape[1] >= COLUMNS
    if not tags and (path.suffix.lower() == ".insp" or (judged and 1.7 < aspect < 2.1 and fisheyes(grey, aspect))):
        cure = f"Stitch it in the camera's app (Insta360 Studio, RICOH THETA), and export a 360 photo. {OVERRULE}"
        raise InputError(path, "is a dual fisheye picture, with the two lenses' circles not yet stitched", cure)
    if judged and 0.98 < aspect < 2.1 and is_stacked(grey, pixels, aspect):
        return "top-bottom"
    if same_shape(shape, (1, 2)):
        if judged and not tags and is_flat(pixels):
            cause = (
                "looks like a flat photo: its left and right edges do not meet, and it is not stretched at the poles"
            )
            raise InputError(path, cause, f"{EXTEND}. {OVERRULE}")
        return "equirectangular"
    if same_shape(shape, (3, 4)) and _is_cross(grey, 3, 4):
        return "cube-cross"
    if tags and tags.area:
        cause = f"{size} is not 2:1, and its GPano tags do not fit it: it was cropped or stretched since"
        raise InputError(path, cause, f"Give the picture as the camera saved it. {CURE}. {OVERRULE}")
    what, cure = _other(grey, shape)
    raise InputError(path, f"{size} is not 2:1, and looks like {what}", f"{cure}. {OVERRULE}")


def _other(grey: np.ndarray, shape: tuple[int, ...]) -> tuple[str, str]:
    if (same_shape(shape, (4, 3)) and _is_cross(grey, 4, 3)) or any(same_shape(shape, s) for s in ((1, 6), (6, 1))):
        return "the faces of a cube", "Convert it to an equirectangular picture, or to a cross four faces wide"
    if shape[1] > 2 * shape[0] and _likeness(*np.split(grey, 2, 1)) > ALIKE:
        return "a side-by-side stereo pair", "Crop it to its left half"
    if shape[1] > 2 * shape[0]:
        return "a sweep with no GPano tags to place it", "If it goes all the way round, set the projection to sweep"
    stereo = ". If it is a stereo pair, set the projection to top-bottom" * same_shape(shape, (1, 1))
    return "a flat photo", EXTEND + stereo


def fisheyes(grey: np.ndarray, aspect: float) -> bool:
    """Whether two discs side by side are lit, and the corners beside them dark. The discs may be at the top."""
    x, spare = (np.arange(COLUMNS) + 0.5) / COLUMNS * 4 % 2 - 1, 4 / aspect - 2  # in radii
    for above in 0, spare / 2:
        y = (np.arange(COLUMNS)[:, None] + 0.5) / COLUMNS * 4 / aspect - 1 - above
        rows = (np.abs(y[:, 0]) > 0.55) & (np.abs(y[:, 0]) < 0.85)
        radius, band = np.hypot(x, y[rows]), grey[rows]
        dark = band.mean(1, where=radius > 1.12)  # row by row, since a panorama's poles may be black too
        discs = zip(np.split(band, 2, 1), np.split(radius < 0.9, 2, 1), strict=True)
        if all(((dark < 48) & (disc.mean(1, where=inside) > 2.5 * dark + 6)).mean() > 0.5 for disc, inside in discs):
            return True
    return False


def is_stacked(grey: np.ndarray, pixels: np.ndarray, aspect: float) -> bool:
    """Whether it is a top-bottom pair. A 2:1 test chart has like halves too, but they stay so if one is turned."""
    top, bottom = np.split(grey, 2)
    chart = abs(_likeness(top, np.roll(bottom, COLUMNS // 2, 1))) if aspect > 1.9 else 0
    return _likeness(top, bottom) > max(ALIKE, chart + 0.05) and not is_flat(pixels[: len(pixels) // 2])


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """By their level edges, which a shift between the eyes leaves in place."""
    a, b = (cv2.blur(np.diff(half, axis=0), (15, 3)) for half in (first, second))
    a, b = (np.tanh((edges - edges.mean(1, keepdims=True)) / 8) for edges in (a, b))  # so that no one edge decides
    return float((a * b).mean() / (np.sqrt((a * a).mean() * (b * b).mean()) + 2e-4))


def is_flat(pixels: np.ndarray) -> bool:
    """Neither sign is enough: generated panoramas may have a seam, or poles that do not close."""
    rows = min(max(len(pixels), 32), COLUMNS)
    grey = _grey(pixels, rows, 2 * rows)
    steps = np.abs(grey - np.roll(grey, 1, 1))  # the first column is the seam's
    # Above the horizon and below, and by more than an edge that happens to lie there.
    broken = all(half[:, 0].mean() > half[:, [1, -1]].mean() * 1.5 + 2 for half in np.array_split(steps, 2))
    broken &= steps[:, 0].mean() > np.percentile(steps.mean(0), 99)
    broken &= np.abs(np.diff(grey, 2)).max() > 3  # a plain ramp is no photo
    # A panorama is drawn out sideways eight times and more in these rows, so its detail runs one way.
    poles = grey[: rows // 32 + 2], grey[-(rows // 32 + 2) :]
    detail = [[np.abs(np.diff(pole, 2, axis)).mean() for axis in (0, 1)] for pole in poles]
    return bool(broken and any(across > 0.7 * down + 0.2 for down, across in detail))


def _is_cross(grey: np.ndarray, rows: int, columns: int) -> bool:
    """Whether the six cells that the cross leaves empty are of one colour, and its faces are not."""
    cells = cv2.resize(grey, (16 * columns, 16 * rows), interpolation=cv2.INTER_AREA).reshape(rows, 16, columns, 16)
    cells, faces = cells.swapaxes(1, 2)[..., 2:-2, 2:-2], np.zeros((rows, columns), bool)
    faces[1], faces[:, CROSS[0, 0]] = True, True
    return bool(cells[~faces].std() < 2 < np.abs(cells[faces] - cells[~faces].mean()).mean())


def _grey(pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA).mean(2, dtype=np.float32)
