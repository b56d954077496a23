"""Sharpen a distance map with surface normals (RoamScene3D, eq. 4), by a direct solve on the sphere."""

import numpy as np
from scipy.linalg import solve_banded

from ..sphere.directions import direction, dot, latitudes, longitudes, panorama_rays

REACH = 0.1  # radians: over shorter spans the normals are believed, and over longer ones the distances
EDGE = 1.0  # a slope that differs from the normal's by more is a depth edge, which normals know nothing of


def follow_normals(inverse: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """`inverse` is [H, 2H] inverse distance; `normals` is [H, 2H, 3] in the world frame, of any length and sign.

    On a surface with normal n, the gradient of log inverse distance is n's tangential part over n . d. The paper's
    equation 1 lacks the logarithm.
    """
    height, step = len(inverse), np.pi / len(inverse)
    latitude, longitude = latitudes(height)[:, None], longitudes(2 * height)
    facing, logs, width = dot(normals, panorama_rays(height)), np.log(inverse.clip(min=1e-9)), np.cos(latitude)
    usable = (np.abs(facing) > 0.05 * np.sqrt(dot(normals, normals))) & (inverse > 0)
    east, south = (
        np.divide(dot(normals, tangent), facing, out=np.full(inverse.shape, np.nan), where=usable)
        for tangent in (direction(longitude + np.pi / 2, 0 * latitude), direction(longitude, latitude - np.pi / 2))
    )

    def missing(wanted: np.ndarray, present: np.ndarray) -> np.ndarray:
        return np.where(np.abs(wanted - present) < EDGE, wanted - present, 0)

    across = missing((east + np.roll(east, -1, 1)) / 2, (np.roll(logs, -1, 1) - logs) / (step * width))
    between = np.cos(latitude[:-1] - step / 2)
    down = np.pad(between * missing((south[1:] + south[:-1]) / 2, np.diff(logs, axis=0) / step), ((1, 1), (0, 0)))
    spectrum = np.fft.rfft(-step * (across - np.roll(across, 1, 1) + np.diff(down, axis=0)))

    # Each frequency round the sphere leaves one tridiagonal system down the rows.
    links = np.pad(between[:, 0], 1)
    for frequency in range(spectrum.shape[1]):
        sideways = (2 - 2 * np.cos(frequency * step)) / width[:, 0]
        middle = links[:-1] + links[1:] + sideways + width[:, 0] * (step / REACH) ** 2
        spectrum[:, frequency] = solve_banded((1, 1), [-links[:-1], middle, -links[1:]], spectrum[:, frequency])
    return (inverse * np.exp(np.fft.irfft(spectrum))).astype(np.float32)
