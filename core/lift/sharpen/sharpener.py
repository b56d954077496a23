"""One frame after another: align the source to it, judge where the two agree, and add the source's detail there."""

import numpy as np

from ...base.settings import SURFACE_WIDTH
from ...depth.depth import Depth
from ...depth.prepare import resize_sharp
from ...panorama.panorama import Panorama
from ...sphere.images import resize
from .align import Flow, correct_pose, find_flow, follow, grey
from .blend import DETAIL, add_detail, belief, enlarge, mend
from .colour import Drift
from .source import STILL, Source
from .trust import Memory, agreement, fineness, mean_on_sphere
from .view import Pose, View, draw, relief

POSE_HEIGHT, FLOW_HEIGHT = 240, 720  # the most rows at which each is looked for
POSE_ROUNDS, SETTLED = 4, 0.25  # a pose is corrected until the picture moves by less than this share of a pixel


class Sharpener:
    """Call it with each frame of a video in turn, and the position where the frame is thought to be."""

    def __init__(self, panorama: Panorama, depth: Depth, frame_height: int, height: int) -> None:
        self.height = height
        self.share = 0.0  # of the last frame's sphere that took detail
        small = panorama.at_most(min(SURFACE_WIDTH, 2 * height))
        # Where the result is much finer than the depth, a rim's steps would show.
        self._relief, rim = relief(depth, small, fade=height > 1.5 * min(small.height, len(depth.distance)))
        self._fine = Source(panorama.at_most(4 * height).image, rim)  # what the camera nears can use twice the size
        self._rough, self._medium = (
            Source(small.at_most(2 * min(rows, frame_height)).image) for rows in (POSE_HEIGHT, FLOW_HEIGHT)
        )
        self._rough_relief = resize_sharp(self._relief, self._rough.height)
        self._memory = Memory(min(POSE_HEIGHT, frame_height // 2))
        self._error = Pose(np.zeros(3))  # of the last frame's position; a path that strays does so slowly

    def __call__(self, frame: np.ndarray, position: np.ndarray) -> np.ndarray:
        """From [h, 2h, 3] bytes to [H, 2H, 3]."""
        view, rows = draw(self._relief, self._locate(frame, position)), len(frame)
        flow, drift = _compare(frame, self._medium, view)
        plain = drift.undo(frame)
        sharp = self._fine.paint(view, flow.shift, plain, self.height)
        soft = resize(sharp, rows)

        match = agreement(plain, soft, follow(view.seen(rows), flow.shift).clip(0, 1))
        trust = match.found * match.local * fineness(view, self._fine.height / rows, rows)
        trust = self._memory.steady(trust, view, flow.shift)
        self._error = Pose(view.pose.position - position, view.pose.turn) if match.found > 0.5 else Pose(np.zeros(3))
        self.share = mean_on_sphere(trust)

        picture = enlarge(mend(frame, plain, soft, trust, drift.gain, match), self.height)
        add_detail(picture, sharp, enlarge(soft, self.height), trust * belief(match.noise, DETAIL), drift.gain)
        return picture

    def _locate(self, frame: np.ndarray, position: np.ndarray) -> Pose:
        pose, small = Pose(position + self._error.position, self._error.turn), resize(frame, self._rough.height)
        for _ in range(POSE_ROUNDS):
            view = draw(self._rough_relief, pose)
            pose, moved = correct_pose(view, _compare(small, self._rough, view)[0])
            if moved < SETTLED * np.pi / len(small):
                break
        return pose


def _compare(frame: np.ndarray, source: Source, view: View) -> tuple[Flow, Drift]:
    frame = resize(frame, source.height)
    predicted, seen = source.paint(view, STILL, frame, len(frame)), view.seen(source.height)
    drift = Drift.between(frame, predicted, seen)
    shown = grey(drift.undo(frame))
    return find_flow(shown, shown + seen * (grey(predicted) - shown), seen**4), drift
