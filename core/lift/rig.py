"""Structure from motion by COLMAP, with each frame's crops held as one rig. Its frame and unit are arbitrary."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import Setback, first_line
from ..base.progress import Progress, track
from ..sphere.cameras import CUBE
from ..sphere.directions import length, unit
from .tracks import Cloud, Crops, Sight

GAPS = 1, 2, 4, 8  # key frames this far apart are matched
ERROR = 1.5  # pixels, beyond which an observation is wrong
FEWEST = 30  # tracks that fix a pose
CARRIED = 0.15  # of the median motion; what moves less in the picture may be travelling with the camera
FACES = len(CUBE)


@contextmanager
def quiet_colmap() -> Iterator[Any]:
    try:
        import pycolmap
    except ImportError as error:
        cause = f"is needed to find the path of a video's camera, and cannot be imported ({first_line(error)})"
        raise Setback("pycolmap", cause, "Run `pip install pycolmap` in this Python, or give the path") from error
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, int(pycolmap.logging.Level.FATAL)
    try:
        yield pycolmap
    finally:
        pycolmap.logging.minloglevel = level


class Rig:
    """Cameras are numbered from 1, and images from 1 in order of key frame and then of crop."""

    def __init__(self, colmap: Any, crops: Crops) -> None:
        self.colmap, self.crops = colmap, crops
        self.cameras = [
            colmap.Camera.create_from_model_name(face + 1, "SIMPLE_PINHOLE", crops.focal, crops.size, crops.size)
            for face in range(FACES)
        ]
        for camera in self.cameras:
            camera.has_prior_focal_length = True
        # COLMAP gives a rig the frame of its first camera.
        self.from_rig = [colmap.Rigid3d(np.insert(axes @ CUBE[0].T, 3, 0, 1).round()) for axes in CUBE]

    def triangulate(self, keys: list[Sight], progress: Progress) -> Cloud | None:
        """The largest model that the key frames give."""
        with tempfile.TemporaryDirectory(prefix="panoroam-") as scratch:
            file = Path(scratch) / "tracks.db"
            with closing(self.colmap.Database.open(file)) as database, self.colmap.DatabaseTransaction(database):
                self._write_rig(database)
                tracks = [part for index, key in enumerate(keys) for part in self._write_frame(database, index, key)]
                for first in track(range(len(keys)), "Matching", progress):
                    for second in (first + gap for gap in GAPS if first + gap < len(keys)):
                        self._write_matches(database, keys, first, second)
            done = count()
            models = self.colmap.incremental_mapping(
                file,
                scratch,
                scratch,
                self._options(),
                next_image_callback=lambda: progress("Solving", min(next(done), len(keys)), len(keys)),
            )
        return _cloud(max(models.values(), key=lambda model: model.num_reg_frames()), tracks) if models else None

    def locate(self, sight: Sight, cloud: Cloud) -> np.ndarray | None:
        """[3, 4]: from the frame's own panorama to the cloud's frame."""
        points, rays = cloud.seen_in(sight)
        if len(points) < FEWEST:
            return None
        faces, places = self.crops.find(rays)
        found = self.colmap.estimate_and_refine_generalized_absolute_pose(
            places + 0.5, points, faces.tolist(), self.from_rig, self.cameras, self._ransac(2 * ERROR)
        )
        if found is None or found["num_inliers"] < FEWEST:
            return None
        pose = found["rig_from_world"].inverse().matrix()
        return np.column_stack([pose[:, :3] @ CUBE[0], pose[:, 3]])

    def _ransac(self, error: float) -> Any:
        return self.colmap.RANSACOptions(max_error=error, min_num_trials=50, max_num_trials=1000, random_seed=0)

    def _options(self) -> Any:
        options = self.colmap.IncrementalPipelineOptions(random_seed=0, extract_colors=False, min_num_matches=3)
        options.ba_refine_focal_length = options.ba_refine_extra_params = options.ba_refine_sensor_from_rig = False
        options.min_model_size, options.init_num_trials = 3, 20
        options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.6
        options.ba_local_max_refinements, options.ba_global_max_refinements = 1, 2
        options.ba_local_max_num_iterations, options.ba_global_max_num_iterations = 8, 20
        mapper = options.mapper
        mapper.abs_pose_refine_focal_length = mapper.abs_pose_refine_extra_params = False
        mapper.init_min_num_inliers, mapper.init_min_tri_angle = FEWEST, 6.0
        mapper.init_max_error = mapper.filter_max_reproj_error = ERROR
        mapper.abs_pose_max_error, mapper.abs_pose_min_num_inliers = 3 * ERROR, FEWEST // 2
        return options

    def _write_rig(self, database: Any) -> None:
        rig = self.colmap.Rig(rig_id=1)
        rig.add_ref_sensor(self.cameras[0].sensor_id)
        for camera, from_rig in zip(self.cameras[1:], self.from_rig[1:], strict=True):
            rig.add_sensor(camera.sensor_id, from_rig)
        for camera in self.cameras:
            database.write_camera(camera, use_camera_id=True)
        database.write_rig(rig, use_rig_id=True)

    def _write_frame(self, database: Any, index: int, sight: Sight) -> list[np.ndarray]:
        """Returns the tracks of each crop's key points."""
        frame, (faces, places) = self.colmap.Frame(frame_id=index + 1, rig_id=1), self.crops.find(sight.rays)
        for face in range(FACES):
            image = self.colmap.Image(name=f"{index}/{face}", camera_id=face + 1, image_id=index * FACES + face + 1)
            database.write_image(image, use_image_id=True)
            database.write_keypoints(image.image_id, places[faces == face] + 0.5)  # COLMAP's centres are at halves
            frame.add_data_id(image.data_id)
        database.write_frame(frame, use_frame_id=True)
        return [sight.tracks[faces == face] for face in range(FACES)]

    def _write_matches(self, database: Any, keys: list[Sight], first: int, second: int) -> None:
        ours, theirs = self._agreeing(keys[first], keys[second])
        ends = np.stack([self._addresses(keys[first], first)[ours], self._addresses(keys[second], second)[theirs]], 2)
        for images in np.unique(ends[:, 0], axis=0):
            geometry = self.colmap.TwoViewGeometry(config=self.colmap.TwoViewGeometryConfiguration.CALIBRATED)
            geometry.inlier_matches = np.ascontiguousarray(ends[(ends[:, 0] == images).all(1), 1], np.uint32)
            database.write_two_view_geometry(*images.tolist(), geometry)

    def _addresses(self, sight: Sight, index: int) -> np.ndarray:
        """[N, 2]: each track's image, and its key point there."""
        faces = self.crops.find(sight.rays)[0]
        ranks = (faces[:, None] == np.arange(FACES)).cumsum(0)[np.arange(len(faces)), faces] - 1
        return np.stack([index * FACES + faces + 1, ranks], 1)

    def _agreeing(self, first: Sight, second: Sight) -> tuple[np.ndarray, np.ndarray]:
        """The common tracks that fit one motion. The whole sphere votes, since a carrier can fill a crop."""
        ours, theirs = first.common(second)
        if len(ours) < FEWEST:
            return ours[:0], theirs[:0]
        motion = length(first.rays[ours] - second.rays[theirs])
        ours, theirs = (index[motion >= CARRIED * np.median(motion)] for index in (ours, theirs))
        ransac = self._ransac(ERROR / 2 / self.crops.focal)
        found = self.colmap.estimate_relative_pose(first.rays[ours], second.rays[theirs], ransac)
        fits = found["inlier_mask"] if found and found["num_inliers"] >= FEWEST else np.zeros(len(ours), bool)
        return ours[fits], theirs[fits]


def _cloud(model: Any, tracks: list[np.ndarray]) -> Cloud:
    """`tracks` has those of each image's key points."""
    centres, rows = {image: model.image(image).projection_center() for image in model.reg_image_ids()}, []
    for point in model.points3D.values():
        seen = sorted((element.image_id, element.point2D_idx) for element in point.track.elements)
        if len(seen) > 2:
            (first, key_point), (last, _) = seen[0], seen[-1]
            sweep = length(unit(point.xyz - centres[first]) - unit(point.xyz - centres[last]))
            rows.append([tracks[first - 1][key_point], *point.xyz, sweep])
    table = np.array(rows).reshape(-1, 5)
    numbers, once = np.unique(table[:, 0].astype(int), return_index=True)  # a track that drifts can give two points
    return Cloud(numbers, table[once, 1:4], table[once, 4])
