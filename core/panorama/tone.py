"""Linear light, as .hdr and .exr hold it, to sRGB bytes."""

import numpy as np

from ..sphere.directions import latitudes
from .panorama import to_bytes

GREY = 0.18  # what the typical brightness is exposed to
KNEE = 0.3  # above it highlights roll off, and reach white only at infinity
LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)
BAND = 256  # rows at a time, to bound memory


def tone_map(light: np.ndarray, stops: float) -> np.ndarray:
    """[H, W, 3], or [H, W, 1] for grey. Negative values and NaN come out black."""
    gain, image = np.float32(GREY * 2**stops / _typical(light)), np.empty((*light.shape[:2], 3), np.uint8)
    with np.errstate(all="ignore"):
        curve = _curve(np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32))  # of every half float
        for top in range(0, len(light), BAND):
            image[top : top + BAND] = curve[(light[top : top + BAND] * gain).astype(np.float16).view(np.uint16)]
    return image


def _typical(light: np.ndarray) -> float:
    """The geometric mean over the sphere, which the sun and black corners cannot pull far."""
    step = max(1, len(light) // 256)
    brightness = (np.nan_to_num(light[::step, ::step].astype(np.float32), posinf=0, neginf=0) * LUMA).sum(2)
    if not (lit := brightness > 0).any():
        return GREY
    weights = np.broadcast_to(np.cos(latitudes(len(lit)))[:, None], lit.shape)[lit]
    logs = np.log(brightness[lit])
    return float(np.exp(np.average(logs.clip(*np.percentile(logs, [5, 98])), weights=weights)))


def _curve(exposed: np.ndarray) -> np.ndarray:
    exposed = np.nan_to_num(exposed).clip(0, 1e5)
    over = (exposed - KNEE).clip(min=0)
    linear = np.minimum(exposed, KNEE) + over / (1 + over / (1 - KNEE))
    return to_bytes(np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055))
