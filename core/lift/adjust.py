"""Bundle adjustment on the sphere, from a path that is roughly right and a camera that hardly turns.

Each track is a ray in the first key frame that shows it, and an inverse distance along that ray. So the sky is an
ordinary point, and eliminating the points is a division.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation, Slerp

from ..base.progress import Progress, track
from ..sphere.directions import dot, length, unit
from .tracks import Cloud, Sight

REACHES = np.geomspace(12, 0.35, 14)  # pixels of error at which a sighting counts half, round by round
# In sightings that are one pixel out: the cost of missing a step of the guess by a whole step, and of turning a pixel.
STEP_WEIGHT, TURN_WEIGHT = 0.1, 0.3
FITS = 1.5  # pixels
STILL = 1.0  # pixels; a camera that seems to turn by less is taken not to, which spares its frames a resampling
OLDEST = 48  # key frames for which a track counts; else those of the sky would tie every frame to every other
FEWEST = 12  # points that place a camera


@dataclass(frozen=True)
class Cameras:
    positions: np.ndarray  # [N, 3]
    rotations: np.ndarray  # [N, 3, 3] from each frame's panorama to the world

    def moved(self, steps: np.ndarray) -> "Cameras":
        """By [N, 6]: a shift, then a rotation vector."""
        return Cameras(self.positions + steps[:, :3], Rotation.from_rotvec(steps[:, 3:]).as_matrix() @ self.rotations)

    def in_world(self, frames: np.ndarray, rays: np.ndarray) -> np.ndarray:
        return np.einsum("nij,nj->ni", self.rotations[frames], rays)


@dataclass(frozen=True)
class Bundle:
    cameras: Cameras  # of the key frames
    tracks: np.ndarray  # [T] rising
    hosts: np.ndarray  # [T] the first key frame that shows each
    host_rays: np.ndarray  # [T, 3]
    inverse: np.ndarray  # [T] of the distance from that frame
    points: np.ndarray  # [M] for each later sighting, its index into `tracks`
    frames: np.ndarray  # [M]
    rays: np.ndarray  # [M, 3]
    pixel: float  # radians
    turns: bool = True

    @classmethod
    def solve(cls, keys: list[Sight], guess: np.ndarray, pixel: float, progress: Progress) -> "Bundle":
        """`guess` [K, 3] gives the origin and, weakly, the scale."""
        frames = np.repeat(np.arange(len(keys)), [len(key.tracks) for key in keys])
        rays = np.concatenate([key.rays for key in keys]).astype(float)
        numbers = np.concatenate([key.tracks for key in keys])
        tracks, first, points = np.unique(numbers, return_index=True, return_inverse=True)
        age = frames - frames[first][points]
        later = (age > 0) & (age <= OLDEST)
        cameras = Cameras(guess.astype(float), np.tile(np.eye(3), (len(keys), 1, 1)))
        sightings = points[later], frames[later], rays[later]
        bundle = cls(cameras, tracks, frames[first], rays[first], np.zeros(len(tracks)), *sightings, pixel)
        bundle = bundle._triangulated()
        for reach in track(REACHES.tolist(), "Solving", progress):
            bundle = bundle._improved(guess, reach)
        if Rotation.from_matrix(bundle.cameras.rotations).magnitude().max() < STILL * pixel:
            bundle = replace(bundle, cameras=replace(bundle.cameras, rotations=cameras.rotations), turns=False)
            for reach in REACHES[-3:].tolist():
                bundle = bundle._improved(guess, reach)
        return bundle

    def between(self, keys: list[int], sights: list[Sight], cloud: Cloud) -> Cameras:
        """The cameras of all frames. One that sees too little of the cloud stays between its key frames."""
        frames, solved = np.arange(len(sights)), self.cameras
        positions = np.stack([np.interp(frames, keys, axis) for axis in solved.positions.T], 1)
        rotations = Slerp(keys, Rotation.from_matrix(solved.rotations))(frames).as_matrix()
        for frame in np.setdiff1d(frames, keys):
            camera, (points, rays) = (
                Cameras(positions[None, frame], rotations[None, frame]),
                cloud.seen_in(sights[frame]),
            )
            for reach in REACHES[3::2] if len(points) >= FEWEST else ():
                seen = rays @ camera.rotations[0].T
                errors, slopes, by_turn = _linearise(points - camera.positions, seen, self.pixel, reach)
                rows = np.concatenate([-slopes, by_turn * self.turns], 2).reshape(-1, 6)
                camera = camera.moved(-np.linalg.lstsq(rows, errors.ravel(), rcond=None)[0][None])
            positions[frame], rotations[frame] = camera.positions[0], camera.rotations[0]
        return Cameras(positions, rotations)

    def agreement(self) -> float:
        """The share of sightings that are where the solution puts them."""
        return float(np.mean(self._misses() < FITS)) if len(self.points) else 0.0

    def cloud(self) -> Cloud:
        """The points that every sighting agrees with."""
        wrong = np.bincount(self.points, self._misses() > FITS, len(self.tracks)) > 0
        own, sweeps = self.cameras.in_world(self.hosts, self.host_rays), np.zeros(len(self.tracks))
        np.maximum.at(sweeps, self.points, length(own[self.points] - self.cameras.in_world(self.frames, self.rays)))
        kept = ~wrong & (sweeps > 0) & (self.inverse > 0)
        points = self.cameras.positions[self.hosts[kept]] + own[kept] / self.inverse[kept, None]
        return Cloud(self.tracks[kept], points, sweeps[kept])

    def _geometry(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each sighting, in the world: its host's ray, the way from its camera to the host, and its own ray."""
        cameras = self.cameras
        own = cameras.in_world(self.hosts, self.host_rays)[self.points]
        apart = cameras.positions[self.hosts[self.points]] - cameras.positions[self.frames]
        return own, apart, cameras.in_world(self.frames, self.rays)

    def _misses(self) -> np.ndarray:
        own, apart, seen = self._geometry()
        return length(unit(own + self.inverse[self.points, None] * apart) - seen) / self.pixel

    def _triangulated(self) -> "Bundle":
        own, apart, seen = self._geometry()
        across, miss = np.cross(seen, apart), np.cross(seen, own)
        top, bottom = (np.bincount(self.points, dot(across, part), len(self.tracks)) for part in (miss, across))
        return replace(self, inverse=(-top / (bottom + 1e-9)).clip(min=0))

    def _improved(self, guess: np.ndarray, reach: float) -> "Bundle":
        """One Gauss-Newton step."""
        (own, apart, seen), inverse, count = self._geometry(), self.inverse[self.points, None], len(guess)
        errors, slopes, by_turn = _linearise(own + inverse * apart, seen, self.pixel, reach)
        by_shift = slopes * inverse[..., None]
        values = np.concatenate(
            [by_shift, np.cross(own[:, None], slopes) * self.turns, -by_shift, by_turn * self.turns], 2
        )
        columns = 6 * np.stack([self.hosts[self.points], self.frames], 1).repeat(6, 1) + np.arange(12) % 6
        of_cameras = _rows(values, columns, 6 * count)
        of_points = _rows(slopes @ apart[..., None], self.points[:, None], len(self.tracks))
        point_weights = 1 / (1.001 * (of_points.T @ of_points).diagonal() + 1e-6)
        coupling, point_pull = of_cameras.T @ of_points, of_points.T @ errors.ravel()
        of_prior, prior_errors = self._prior(guess)
        system = of_cameras.T @ of_cameras + of_prior.T @ of_prior - coupling.multiply(point_weights) @ coupling.T
        pull = of_cameras.T @ errors.ravel() + of_prior.T @ prior_errors - coupling @ (point_weights * point_pull)
        steps = np.append(np.zeros(6), -spsolve(system.tocsc()[6:, 6:], pull[6:]))  # the first camera stays
        inverse = self.inverse - point_weights * (point_pull + coupling.T @ steps)
        return replace(self, cameras=self.cameras.moved(steps.reshape(-1, 6)), inverse=inverse.clip(min=0))

    def _prior(self, guess: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """Rows and errors that hold the scale, and carry the path over frames in which nothing could be followed."""
        count, stride = len(guess), length(np.diff(guess, axis=0)).mean()
        weights = np.repeat([STEP_WEIGHT**0.5 / stride, TURN_WEIGHT**0.5 / self.pixel], 3)
        differences = sparse.eye_array(count - 1, count, k=1) - sparse.eye_array(count - 1, count)
        rows = sparse.kron(differences, sparse.diags_array(weights), "csr")
        off = np.hstack([self.cameras.positions - guess, Rotation.from_matrix(self.cameras.rotations).as_rotvec()])
        return rows, rows @ off.ravel()


def _linearise(
    ways: np.ndarray, seen: np.ndarray, pixel: float, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Errors [M, 2] in pixels, across the rays `seen`, and their slopes [M, 2, 3] by `ways` and by turning those rays.

    All carry the root of Cauchy's weight, so that a track which has slipped, or a thing which moves, counts for little.
    """
    side = unit(np.cross(seen, np.eye(3)[np.abs(seen).argmin(1)]))
    across, size = np.stack([side, np.cross(seen, side)], 1), length(ways)[:, None]
    rays = ways / size
    across *= ((1 + dot(rays - seen, rays - seen) / (reach * pixel) ** 2) ** -0.5 / pixel)[:, None, None]
    errors = dot(across, rays[:, None])
    slopes = (across - errors[..., None] * rays[:, None]) / size[..., None]
    return errors, slopes, np.cross(across, seen[:, None])


def _rows(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """Two rows for each sighting, from `values` [M, 2, C] at `columns` [M, C]."""
    starts = np.arange(0, values.size + 1, values.shape[2])
    return sparse.csr_array((values.ravel(), columns.repeat(2, 0).ravel(), starts), (2 * len(values), width))
