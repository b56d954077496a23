"""Linear light, as .hdr and .exr hold it, and other primaries, to sRGB bytes."""

from contextlib import suppress

import numpy as np

from ..sphere.directions import latitudes
from .panorama import to_bytes

GREY = 0.18  # what the typical brightness is exposed to
KNEE = 0.3  # above it highlights roll off, and reach white only at infinity
LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)
SRGB = np.array([[0.64, 0.33], [0.3, 0.6], [0.15, 0.06], [0.3127, 0.329]])
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
BAND = 256  # rows at a time, to bound memory


def from_primaries(primaries: np.ndarray) -> np.ndarray | None:
    """[3, 3] to sRGB's, from the [4, 2] x and y of red, green, blue and white. None for sRGB's own, or for nonsense."""
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        mix = np.linalg.solve(_to_cones(SRGB), _to_cones(primaries))
        if 2e-3 < np.abs(mix - np.eye(3)).max() < 10:
            return mix.astype(np.float32)
    return None


def _to_cones(primaries: np.ndarray) -> np.ndarray:
    """[3, 3] from RGB to responses in which its white is 1, 1, 1."""
    responses = BRADFORD @ np.vstack([primaries.T, 1 - primaries.sum(1)])
    colours = responses[:, :3] / responses[:, 3:]
    return colours * np.linalg.solve(colours, np.ones(3))


def tone_map(light: np.ndarray, stops: float, mix: np.ndarray | None = None) -> np.ndarray:
    """[H, W, 3], or [H, W, 1] for grey. Negative values and NaN come out black. `mix` is from `from_primaries`."""

    def mixed(part: np.ndarray) -> np.ndarray:
        return part if mix is None or part.shape[2] == 1 else part.astype(np.float32).clip(-1e30, 1e30) @ mix.T

    step, image = max(1, len(light) // 256), np.empty((*light.shape[:2], 3), np.uint8)
    gain = np.float32(GREY * 2**stops / _typical(mixed(light[::step, ::step])))
    with np.errstate(all="ignore"):
        curve = _curve(_halves())
        for top in range(0, len(light), BAND):
            image[top : top + BAND] = curve[(mixed(light[top : top + BAND]) * gain).astype(np.float16).view(np.uint16)]
    return image


def recolour(image: np.ndarray, primaries: np.ndarray, narrow: bool) -> np.ndarray:
    """[H, W, 3] bytes with sRGB's curve, in place. If `narrow`, they run from 16 to 235."""
    if (mix := from_primaries(primaries)) is None and not narrow:
        return image
    signal = np.interp(np.arange(256), (16, 235) if narrow else (0, 255), (0, 1)).astype(np.float32)
    linear = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    curve = _encoded(np.nan_to_num(_halves()).clip(0, 1))
    for top in range(0, len(image), BAND):
        light = linear[image[top : top + BAND]]
        image[top : top + BAND] = curve[(light if mix is None else light @ mix.T).astype(np.float16).view(np.uint16)]
    return image


def _halves() -> np.ndarray:
    """Every half float, in the order of its bits."""
    with np.errstate(invalid="ignore"):
        return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _typical(light: np.ndarray) -> float:
    """The geometric mean over the sphere, which the sun and black corners cannot pull far."""
    brightness = (np.nan_to_num(light.astype(np.float32), posinf=0, neginf=0) * LUMA).sum(2)
    if not (lit := brightness > 0).any():
        return GREY
    weights = np.broadcast_to(np.cos(latitudes(len(lit)))[:, None], lit.shape)[lit]
    logs = np.log(brightness[lit])
    return float(np.exp(np.average(logs.clip(*np.percentile(logs, [5, 98])), weights=weights)))


def _curve(exposed: np.ndarray) -> np.ndarray:
    exposed = np.nan_to_num(exposed).clip(0, 1e5)
    over = (exposed - KNEE).clip(min=0)
    return _encoded(np.minimum(exposed, KNEE) + over / (1 + over / (1 - KNEE)))


def _encoded(linear: np.ndarray) -> np.ndarray:
    return to_bytes(np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055))
