"""Lifting where a room's assumptions fail: through a door, under clouds, and with no floor. Places are boxes."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import map_coordinates

import panoroam
from panoroam.core.lift.poses import follow_path
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.ply import read_ply
from panoroam.core.splat.render import Renderer
from panoroam.core.trajectory.trajectory import Trajectory
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video

import truth

NOISE, RAYS = np.random.default_rng(0).random((32, 32, 32)), np.float32(truth.rays(160))
WARM, COOL, GREY = (220, 200, 170), (120, 160, 200), (170, 170, 170)


def wall_with_door(near, far, colour):
    sides = ((-2, -3), (2, -0.42)), ((-2, 0.42), (2, 3)), ((0.6, -3), (2, 3))
    return [((near, *low), (far, *high), colour) for low, high in sides]


# Each box is two corners and a colour.
ROOMS = [
    *wall_with_door(2, 2.05, WARM),
    *wall_with_door(2.05, 2.12, COOL),
    *(((-3, y, -3), (8, y + 0.1, 3), GREY) for y in (-1.5, 1.2)),
    *(((x, -2, -3), (x + 0.5, 2, 3), GREY) for x in (-3, 6)),
    *(((-3, -2, z), (8, 2, z + 0.8), GREY) for z in (-3, 2.2)),
]
FIELD = [((-300, -1.5, -300), (300, -1.4, 300), GREY)]
SHAFT = [
    (*np.array([(-4, -90, -4), (5, 90, 4)]) + np.array(shift), WARM) for shift in ((0, 0, 6), (0, 0, -6), (9, 0, 0))
]


def cast(place, rays, boxes):
    """Each ray's distance, infinite for the sky, and its box."""
    steps = (np.float32([box[:2] for box in boxes])[:, :, None, None] - np.float32(place)) / (rays + 1e-9)
    enter, leave = steps.min(1).max(-1), steps.max(1).min(-1)
    distances = np.where((enter > 0) & (enter < leave), enter, np.inf)
    return distances.min(0), distances.argmin(0)


def picture(place, boxes):
    distance, index = cast(place, RAYS, boxes)
    sky, reach = np.isinf(distance)[..., None], np.nan_to_num(distance, posinf=0)[..., None]
    points = np.where(sky, 14 * RAYS, 3 * (place + RAYS * reach))
    pattern = map_coordinates(NOISE, np.moveaxis(points % 31, -1, 0), order=1)[..., None] - 0.5
    colours = np.where(sky, COOL, np.array([box[2] for box in boxes])[index])
    return np.uint8(colours * (0.85 + 0.5 * pattern / (1 + (reach / 8) ** 4)))


def film(folder, boxes, count, metres):
    places = np.outer(np.linspace(0, metres, count), [1, 0, 0])
    write_video((picture(place, boxes) for place in places), folder / "walk.mp4", 30)
    return Trajectory(places, timing="frames")


@pytest.fixture(scope="module")
def doorway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doorway")
    Image.fromarray(picture(np.zeros(3), ROOMS)).save(folder / "first.png")
    np.save(folder / "depth.npy", cast(np.zeros(3), RAYS, ROOMS)[0])
    return folder, film(folder, ROOMS, 49, 4.4)


def assert_each_side_has_its_colour(folder):
    renderer = Renderer(read_ply(folder / "scene.ply"), torch.device("cpu"))
    for x, yaw, boxes, warm in (0, 0, (0, 1, 2), True), (4, np.pi, (3, 4, 5), False):
        camera = Camera(np.array([x, 0.0, 0]), look(yaw), 128)
        shown, wall = renderer.picture(camera), np.isin(cast(camera.position, camera.rays(), ROOMS)[1], boxes)
        assert np.mean((shown[..., 0] > shown[..., 2])[wall] == warm) > 0.95


def test_a_wall_has_two_sides(doorway, tmp_path):
    folder, path = doorway
    panoroam.lift(folder / "walk.mp4", path=path, depth=folder / "depth.npy", steps=60, out=tmp_path)
    assert_each_side_has_its_colour(tmp_path)


def test_a_scene_grows_into_the_next_room(doorway, tmp_path):
    (folder, path), step = doorway, Trajectory(np.array([[0, 0, 0], [0.3, 0, 0]]))
    panoroam.scene(folder / "first.png", depth=folder / "depth.npy", path=step, stops=1, steps=30, out=tmp_path)
    panoroam.grow(tmp_path / "scene.ply", video=folder / "walk.mp4", path=path, steps=60, out=tmp_path / "grown")
    assert_each_side_has_its_colour(tmp_path / "grown")
    assert (tmp_path / "grown/graph.json").read_bytes() == (tmp_path / "graph.json").read_bytes()
    with pytest.raises(panoroam.InputError, match="would be replaced"):
        panoroam.grow(tmp_path / "scene.ply", path=tmp_path / "path.json", out=tmp_path, force=True)


def test_clouds_neither_hide_the_walk_nor_push_the_ground_away(tmp_path):
    path = film(tmp_path, FIELD, 21, 3.2)
    assert panoroam.lift(tmp_path / "walk.mp4", path=path, steps=0, out=tmp_path)["frames"] == 21
    ratios = np.load(tmp_path / "depth.npy")[110:] / cast(np.zeros(3), RAYS, FIELD)[0][110:]
    assert np.quantile(np.abs(ratios - 1), 0.98) < 0.1


def test_with_no_floor_the_path_keeps_its_scale(tmp_path):
    path = film(tmp_path, SHAFT, 21, 2)
    poses = follow_path(read_video(tmp_path / "walk.mp4"), path.points, 1.4)
    assert poses.camera_height is None
    np.testing.assert_allclose(poses.positions, path.points, atol=0.05)
