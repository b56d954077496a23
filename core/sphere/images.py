"""Image operations that know a panorama has no edge."""

import math

import cv2
import numpy as np

from .directions import to_pixels


def wrap_pad(image: np.ndarray, margin: int) -> np.ndarray:
    """Surround a panorama with what really lies there: the other side of the seam, and of each pole."""
    top, bottom = (np.roll(rows[::-1], image.shape[1] // 2, 1) for rows in (image[:margin], image[-margin:]))
    side = min(margin, image.shape[1])
    padded = np.empty((len(top) + len(image) + len(bottom), image.shape[1] + 2 * side, *image.shape[2:]), image.dtype)
    np.concatenate([top, image, bottom], out=padded[:, side:-side])
    padded[:, :side], padded[:, -side:] = padded[:, -2 * side : -side], padded[:, side : 2 * side]
    return padded


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur, in pixels, that wraps."""
    margin = min(math.ceil(3 * sigma), len(image))
    return cv2.GaussianBlur(wrap_pad(image, margin), (2 * margin + 1,) * 2, sigma)[margin:-margin, margin:-margin]


def dilate(image: np.ndarray, radius: int) -> np.ndarray:
    """The largest value within `radius` pixels, of a mask or a float map; wraps."""
    padded = wrap_pad(image.view(np.uint8) if image.dtype == bool else image, radius)
    grown = cv2.dilate(padded, np.ones((2 * radius + 1,) * 2, np.uint8))
    return grown[radius:-radius, radius:-radius].astype(image.dtype)


def erode(image: np.ndarray, radius: int) -> np.ndarray:
    """The smallest value of a float map within `radius` pixels; wraps."""
    return -dilate(-image, radius)


def resize(image: np.ndarray, height: int) -> np.ndarray:
    """To [height, 2 height]: averaged when it shrinks, linear across the seam when it grows."""
    if image.shape[:2] == (height, 2 * height):
        return image
    if height <= len(image):
        return cv2.resize(image, (2 * height, height), interpolation=cv2.INTER_AREA)
    rows, columns = len(image) / height, image.shape[1] / (2 * height)
    to_padded = np.array([[columns, 0, columns / 2 + 0.5], [0, rows, rows / 2 + 0.5]])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    return cv2.warpAffine(wrap_pad(image, 1), to_padded, (2 * height, height), flags=flags)


def remap(image: np.ndarray, pixels: np.ndarray, interpolation: int) -> np.ndarray:
    """The values at [..., 2] columns and rows. OpenCV takes maps under 32,767 a side, so others are folded."""
    folded, count = np.ascontiguousarray(pixels, np.float32), pixels.size // 2
    if pixels.ndim != 3 or not count or max(pixels.shape) >= 32767:
        folded = np.pad(folded.ravel(), (0, 2 * (4096 - count % 4096))).reshape(-1, 4096, 2)
    values = cv2.remap(image, folded, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(-1, *image.shape[2:])[:count].reshape(pixels.shape[:-1] + image.shape[2:])


class Sampler:
    """Looks a panorama up by direction: bicubically, but where `unmixed` is set, one pixel alone."""

    MARGIN = 3

    def __init__(self, image: np.ndarray, unmixed: np.ndarray | None = None) -> None:
        self.unmixed = None if unmixed is None else wrap_pad(unmixed, self.MARGIN)
        self.height, self.padded = len(image), wrap_pad(image, self.MARGIN)

    def __call__(self, directions: np.ndarray) -> np.ndarray:
        """[..., 3] to [..., C], in the image's own type."""
        pixels = to_pixels(directions, self.height, self.MARGIN)
        if self.unmixed is not None:
            centres = np.rint(pixels)
            columns, rows = np.moveaxis(centres.astype(np.intp), -1, 0)
            alone = self.unmixed[rows, columns]
            pixels[alone] = centres[alone]
        return remap(self.padded, pixels, cv2.INTER_CUBIC)


def match_border(painted: np.ndarray, original: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Undo, smoothly, the drift in colour that a model's picture shows where the original is known. All bytes."""
    sigma, weight = max(len(painted) / 64, 1), known[..., None].astype(np.float32)
    drift, cover = (
        cv2.GaussianBlur(part, (0, 0), sigma) for part in (weight * (original - np.float32(painted)), weight)
    )
    return np.rint(painted + drift / np.maximum(cover, 0.2)[..., None]).clip(0, 255).astype(np.uint8)
