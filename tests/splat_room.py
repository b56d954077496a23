"""The pencil-and-paper room as splats, open to the sky, and someone else's reader of splat files."""

import shutil
import subprocess
from itertools import product

import numpy as np
from plyfile import PlyData, PlyElement
from scipy.spatial.transform import Rotation

import truth
from conftest import REPOSITORY, required

SKY, STEP = 300.0, 0.05  # metres
WORLD_TO_FILE = np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]])
WALLS = [[truth.BACK, truth.FLOOR, truth.LEFT], [truth.FRONT, truth.CEILING, truth.RIGHT]]
NAMES = "x y z nx f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"


def sky_colour(rays):
    return 128 + 100 * rays


def write_room(path):
    """A .ply made without the product. The left wall is marked as invented."""
    parts = []
    for box, side, axis in product((truth.ROOM, truth.PILLAR), (0, 1), (0, 1, 2)):
        spans = [np.arange(low + STEP / 2, high, STEP) for low, high in box.T]
        spans[axis] = box[side, axis]
        points = np.stack(np.meshgrid(*spans), -1).reshape(-1, 3)
        colour = WALLS[side][axis] if box is truth.ROOM else truth.GREEN
        stripes = (colour == truth.FLOOR) * np.where(points[:, 2:] // truth.STRIPE % 2, 30, -30)
        if colour != truth.CEILING:
            scales = np.where(np.arange(3) == axis, 1e-3, 0.7 * STEP)
            parts.append(_rows(points, colour + stripes, scales, colour == truth.LEFT))
    rays = truth.rays(24).reshape(-1, 3)
    parts.append(_rows(SKY * rays, sky_colour(rays), np.full(3, 0.1 * SKY), False))
    rows = np.rec.fromarrays(np.concatenate(parts).T.astype(np.float32), names=NAMES.split())
    PlyData([PlyElement.describe(rows, "vertex")], comments=["panoroam: nx is 1 for invented splats"]).write(str(path))
    return path


def _rows(points, colours, scales, invented):
    fields = points @ WORLD_TO_FILE.T, [invented], (colours / 255 - 0.5) / 0.28209479, [4], np.log(scales[::-1])
    return np.hstack([np.broadcast_to(f, (len(points), np.shape(f)[-1])) for f in (*fields, [1, 0, 0, 0])])


def expected(position, rays):
    """[H, W, 3] bytes, and metres, which are infinite for the sky."""
    image, distance = truth.cast(np.asarray(position, float), rays)
    sky = (image == truth.CEILING).all(-1)
    return np.where(sky[..., None], sky_colour(rays), image), np.where(sky, np.inf, distance)


def splat_transform(source, out, *actions):
    """Any splat file as PlayCanvas understands it: a plain .ply."""
    program = required(REPOSITORY / ".readers/node_modules/@playcanvas/splat-transform") / "bin/cli.mjs"
    subprocess.run([shutil.which("node"), program, "-q", "-w", "-g", "cpu", source, *actions, out], check=True)
    return out


class Cloud:
    """A .ply as plyfile reads it."""

    def __init__(self, path):
        rows = PlyData.read(str(path))["vertex"].data

        def take(prefix):
            names = sorted((name for name in rows.dtype.names if name.startswith(prefix)), key=lambda n: (len(n), n))
            return np.array([rows[name] for name in names], float).reshape(-1, len(rows)).T

        self.means, self.opacities = np.hstack([take(axis) for axis in "xyz"]), 0.5 + np.tanh(rows["opacity"] / 2) / 2
        self.colours, self.harmonics = 0.5 + 0.28209479 * take("f_dc"), take("f_rest").reshape(len(rows), 3, -1)
        axes = Rotation.from_quat(take("rot_")[:, [1, 2, 3, 0]]).as_matrix() * np.exp(take("scale_"))[:, None]
        self.covariances = axes @ axes.swapaxes(1, 2)
