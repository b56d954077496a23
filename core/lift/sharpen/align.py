"""Where a frame really shows what the source predicts: a dense flow, and the pose that explains most of it."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ...sphere.directions import latitudes, longitudes, panorama_rays
from ...sphere.images import blur, resize, wrap_pad
from .view import Pose, View

CELL = 4  # pixels a side, for which one flow is found
LEVELS, COARSEST = 3, 48  # of the pyramid, and the fewest rows of its top
NOISE = 0.5  # levels squared: what two pictures of one thing differ by at best
STRAY = 0.05, 1.0  # the least and the most pixels that a level is expected to add to the flow
TAIL = 5.0  # and between those, so many times its median
BENDS, WINDOWS = (0.2, 0.4), (5.0, 1.2)  # as the whole flow grows by that measure, it is averaged over fewer cells
SURE = 64.0  # the certainty of a cell that is placed to an eighth of a pixel
FARTHEST = 0.3  # radians of flow


@dataclass(frozen=True)
class Flow:
    shift: np.ndarray  # [2, h, 2h] radians of longitude and colatitude, from the frame to the prediction
    measured: np.ndarray  # the same from the pictures alone, which is noisy but not drawn towards 0
    certainty: np.ndarray  # [3, h, 2h] inverse covariance of that, per square pixel: east, mixed and south


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)


def find_flow(frame: np.ndarray, predicted: np.ndarray, seen: np.ndarray) -> Flow:
    """Lucas and Kanade's, coarse to fine, between grey pictures. `seen` is a weight for each pixel."""
    pyramid = [[blur(frame, 0.6), blur(predicted, 0.6), seen]]
    while len(pyramid) < LEVELS and len(pyramid[-1][0]) >= 2 * COARSEST:
        pyramid.append([resize(blur(part, 0.8), len(part) // 2) for part in pyramid[-1]])
    shift = np.zeros((2, 2, 4), np.float32)
    for shown, known, weight in reversed(pyramid):
        cells = len(shown) // CELL
        shown, known = (part - resize(blur(resize(part, cells), 1), len(part)) for part in (shown, known))  # no shading
        shift = prior = np.stack([resize(blur(part, 1), cells) for part in shift])
        for _ in range(2):
            flow = _improve(shown, known, weight, shift, prior)
            shift = flow.shift
    return flow


def follow(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """A picture of the prediction, moved to where the frame has it."""
    height, per_radian = len(image), np.float32(len(image) / np.pi)
    margin = min(int(np.abs(shift).max() * per_radian) + 3, height)
    columns = resize(shift[0] * per_radian, height) + np.arange(margin, margin + 2 * height, dtype=np.float32)
    rows = resize(shift[1] * per_radian, height) + np.arange(margin, margin + height, dtype=np.float32)[:, None]
    return cv2.remap(wrap_pad(image, margin), columns, rows, cv2.INTER_CUBIC)


def _improve(frame: np.ndarray, predicted: np.ndarray, seen: np.ndarray, shift: np.ndarray, prior: np.ndarray) -> Flow:
    """One Gauss-Newton step. Each window holds to `prior` as far as it fits badly."""
    cells, per_radian = shift.shape[1], np.float32(len(frame) / np.pi)
    moved = follow(predicted, shift)
    both = wrap_pad(moved + frame, 1)
    east, south = (both[1:-1, 2:] - both[1:-1, :-2]) / 4, (both[2:, 1:-1] - both[:-2, 1:-1]) / 4
    error = frame - moved
    weight = seen / (NOISE + resize(blur(resize(error * error, cells), 0.5), len(frame)))
    pairs = (east, east), (east, south), (south, south), (east, error), (south, error)
    xx, xy, yy, x, y = (CELL**2 * resize(weight * a * b, cells) for a, b in pairs)
    u, v = shift * per_radian
    # Each cell votes for the whole flow and not for a change, so that noise does not build up.
    votes = xx, xy, yy, x + xx * u + xy * v, y + xy * u + yy * v

    def solve(window: float, stray: float) -> tuple[np.ndarray, np.ndarray]:
        (xx, xy, yy, x, y), hold = (blur(part, window) for part in votes), stray**-2
        a, b, x, y = xx + hold, yy + hold, x + hold * per_radian * prior[0], y + hold * per_radian * prior[1]
        solved = np.stack([b * x - xy * y, a * y - xy * x]) / ((a * b - xy * xy) * per_radian)
        return solved.clip(-FARTHEST, FARTHEST), np.stack([xx, xy, yy])

    # How freely the flow may bend is read from the flow itself: little if the video is rigid and depth exact.
    measured, certainty = solve(WINDOWS[1], STRAY[1])
    added, whole = (TAIL * _typical(part * per_radian, certainty) for part in (measured - prior, measured))
    window, stray = float(np.interp(whole, BENDS, WINDOWS)), float(np.clip(added, *STRAY))
    return Flow(solve(window, stray)[0], measured, certainty)


def _typical(flow: np.ndarray, certainty: np.ndarray) -> float:
    """The median length of the flow where it is sure, across the edges that it was measured on."""
    sure = certainty[0] + certainty[2] > SURE
    (east, south), (xx, xy, yy) = flow[:, sure], certainty[:, sure]
    squares = (xx * east * east + 2 * xy * east * south + yy * south * south) / (xx + yy)
    return abs(float(np.median(squares))) ** 0.5 if sure.any() else 0.0


def correct_pose(view: View, flow: Flow) -> tuple[Pose, float]:
    """The pose from which the flow would be least, and the radians by which it moves a typical point."""
    cells = flow.shift.shape[1]
    inverse = resize(view.inverse.clip(min=0), cells) / (view.seen(cells) + 1e-6)
    rays, longitude, level = panorama_rays(cells), longitudes(2 * cells), np.cos(latitudes(cells))[:, None, None]
    east = np.stack([-np.sin(longitude), 0 * longitude, np.cos(longitude)], -1) + 0 * rays
    south = np.cross(rays, east)
    # [N, 2, 6]: the flow that a step and a turn of the camera, along its own axes, would leave.
    axes = np.stack([east / level, south], 2).reshape(-1, 2, 3)
    slopes = np.concatenate([axes * inverse.reshape(-1, 1, 1), np.cross(rays.reshape(-1, 1, 3), axes)], -1)
    certainty = (flow.certainty * level[..., 0])[[0, 1, 1, 2]].reshape(2, 2, -1).transpose(2, 0, 1)
    certainty /= 1 + (certainty[:, :1, :1] + certainty[:, 1:, 1:]) / SURE  # no few cells may decide alone
    shift, change, per_radian = flow.measured.reshape(2, -1).T, np.zeros(6), CELL * cells / np.pi
    weighted, robust = certainty @ slopes, np.ones(len(shift))
    for _ in range(4):
        rows = (weighted * robust[:, None, None]).reshape(-1, 6).T
        change = np.linalg.solve(rows @ slopes.reshape(-1, 6) + 10 * np.eye(6), rows @ shift.ravel())
        left = (shift - slopes @ change) * per_radian
        robust = 1 / (1 + np.einsum("ni,nij,nj->n", left, certainty, left))
    pose = view.pose
    moved = Pose(pose.position + pose.turn @ change[:3], pose.turn @ Rotation.from_rotvec(change[3:]).as_matrix())
    return moved, float(np.median(np.abs(slopes @ change)))
