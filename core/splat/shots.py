"""The three ways to film splats: all round, all round in stereo, and through a lens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..base.notes import logger
from ..base.settings import VideoSettings
from ..base.shots import ShotSettings
from ..sphere.cameras import Camera, CubeStitcher, look
from ..trajectory.aim import aims_at, yaws_ahead
from ..trajectory.trajectory import Trajectory
from .stereo import for_eye
from .survey import Surveyor

DIZZY = 120  # degrees a second


@dataclass(frozen=True)
class SphereShot:
    positions: np.ndarray  # [N, 3]
    stitcher: CubeStitcher
    eyes: Sequence[float]  # metres to the right, of each panorama in a frame from top to bottom

    def picture(self, scene: Surveyor, frame: int) -> np.ndarray:
        head = self.positions[frame]
        return np.concatenate([self._seen(scene, head, eye).panorama(head, self.stitcher) for eye in self.eyes])

    def depth(self, scene: Surveyor, frame: int) -> np.ndarray:
        """Metres along each ray."""
        head = self.positions[frame]
        surveys = (self._seen(scene, head, eye).survey_around(head, self.stitcher) for eye in self.eyes)
        return np.concatenate([survey.distance for survey in surveys])

    @staticmethod
    def _seen(scene: Surveyor, head: np.ndarray, eye: float) -> Surveyor:
        return for_eye(scene, head, eye) if eye else scene


@dataclass(frozen=True)
class FlatShot:
    cameras: Sequence[Camera]

    def picture(self, scene: Surveyor, frame: int) -> np.ndarray:
        return scene.picture(self.cameras[frame])

    def depth(self, scene: Surveyor, frame: int) -> np.ndarray:
        """Metres along the view's axis, which is what compositors expect of a Z pass."""
        camera = self.cameras[frame]
        return scene.survey(camera).distance * (camera.rays() @ camera.axes[2])


def plan_shot(
    trajectory: Trajectory, video: VideoSettings, settings: ShotSettings, target: np.ndarray | None
) -> SphereShot | FlatShot:
    """A flat shot keeps `target` in its middle, or else looks ahead and stays level."""
    frames, width = video.frames, video.width
    positions, height = trajectory.sample(frames), settings.height(width)
    if settings.view != "flat":
        eyes = [-settings.eye_distance / 2, settings.eye_distance / 2] if settings.view == "stereo" else [0.0]
        return SphereShot(positions, CubeStitcher(width // 2), eyes)
    aims = (yaws_ahead(trajectory, frames), np.zeros(frames)) if target is None else aims_at(positions, target)
    if (speed := np.degrees(np.abs(np.diff(np.unwrap(aims[0])))).max(initial=0) * video.fps) > DIZZY:
        logger.warning(f"The camera turns by up to {speed:.0f} degrees a second. More frames would slow it down.")
    spread, poses = math.tan(math.radians(settings.fov) / 2), zip(positions, *aims, strict=True)
    return FlatShot([Camera(position, look(yaw, pitch), width, spread, height) for position, yaw, pitch in poses])
