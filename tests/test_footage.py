"""Poses and clips from video, against the walk that was ray-cast."""

import json
import sys
import time
from itertools import islice

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from panoroam.core.base.errors import InputError
from panoroam.core.lift.poses import find_poses
from panoroam.core.panorama.panorama import to_bytes
from panoroam.core.panorama.verticals import plumb
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video
from panoroam.core.video.walk import Walk
from panoroam.train.data import footage as footage_module
from panoroam.train.data.footage import footage, steady_clips

HEIGHT, FPS, SEED = 320, 25, 0
STOP = range(21, 25)  # frames in which the camera only shakes


def true_walk():
    """A bend of 2 m with a stop and a bob. The camera leans 5 degrees, shakes by 3 and turns by 25."""
    frame = np.arange(50)
    along = np.cumsum(~np.isin(frame, STOP)) / 46
    positions = np.stack([1.8 * along - 0.9, 0.01 * np.sin(20 * along), 0.3 * np.sin(np.pi * along) - 0.2], 1)
    shake = 3 * np.sin(frame[:, None] * [0.5, 0.7, 0.37] + [0, 1, 2])
    angles = shake + np.stack([30 + 0.5 * frame, np.full(50, 4), np.full(50, -3)], 1)
    return positions, Rotation.from_euler("YZX", angles, degrees=True).as_matrix()


def film(room, positions, rotations, height=HEIGHT):
    """With a carrier: a chequered shape from the nadir up to the horizon behind, which sways a little."""
    rays = panorama_rays(height)
    carrier = rays @ [-0.6, -0.8, 0] > 0.77
    cloth = np.random.default_rng(0).random((height // 8, height // 4, 1)).repeat(8, 0).repeat(8, 1)
    for frame, (position, rotation) in enumerate(zip(positions, rotations, strict=True)):
        scene = room.colour(position, (rays @ rotation.T).astype(np.float32))
        yield to_bytes(np.where(carrier[..., None], np.roll(cloth, round(2 * np.sin(frame / 3)), 1), scene))


def heading(rotation):
    """The turn about the vertical that takes its forward to x."""
    return Rotation.from_euler("y", np.arctan2(rotation[2, 0], rotation[0, 0])).as_matrix()


def distances(positions):
    return np.linalg.norm(np.diff(positions, axis=0), axis=1)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("footage") / "walk.mp4"
    write_video(film(generate_room(SEED), *true_walk()), path, FPS)
    return read_video(path)


@pytest.fixture(scope="module")
def poses(video):
    return find_poses(video)


def test_a_shaken_walk_is_recovered(poses):
    positions, rotations = true_walk()
    turn = heading(rotations[0])
    assert poses.frames == range(len(positions))
    missed = np.linalg.norm(poses.positions - (positions - positions[0]) @ turn.T, axis=1) / distances(positions).sum()
    degrees = np.degrees(Rotation.from_matrix(poses.rotations @ (turn @ rotations).swapaxes(1, 2)).magnitude())
    print(f"at worst {missed.max():.2%} of the length and {degrees.max():.2f} degrees")
    assert missed.max() < 0.02
    assert degrees.max() < 1


def test_clips_are_level_even_and_never_overwritten(video, poses, tmp_path, monkeypatch, capfd):
    (folder,) = footage([video.path], out=tmp_path, test=True, width=256)
    assert capfd.readouterr() == ("", "")
    assert json.loads((tmp_path / "split.json").read_text()) == {"train": [], "test": [folder.name]}
    walk, (positions, rotations) = Walk.read(folder), true_walk()
    turn, moving = heading(rotations[0]), np.delete(positions, STOP, 0)
    np.testing.assert_allclose(walk.positions, (moving - moving[0]) @ turn.T, atol=0.04)
    room, rays = generate_room(SEED), (panorama_rays(512) @ turn).astype(np.float32)
    for index in 10, 45:
        level = 255 * room.colour(moving[index], rays).reshape(128, 4, 256, 4, 3).mean((1, 3))
        assert np.abs(walk.picture(index) - level)[:60].mean() < 3  # above the carrier

    monkeypatch.setattr(footage_module, "find_poses", lambda *_, **__: poses)
    assert footage([video.path], out=tmp_path, test=True, width=256) == [folder]
    with pytest.raises(InputError, match="other settings"):
        footage([video.path], out=tmp_path, test=True, width=128)
    assert walk.picture(0).shape == (128, 256, 3)


def test_an_odd_scale_is_refused(video, tmp_path, caplog):
    with pytest.raises(InputError, match=r"scale is odd.* 1[01] m/s"):
        footage([video.path], out=tmp_path / "data", camera_height=14)
    assert "walk.mp4" in caplog.text
    assert "scale is odd" in caplog.text
    assert not (tmp_path / "data").exists()


def test_videos_without_a_walk_are_refused(video, tmp_path):
    frames = list(islice(video.frames(), 10))
    noise = np.random.default_rng(0).integers(256, size=(42, 64, 128, 3), dtype=np.uint8)
    cases = {
        "hardly moves": [np.roll(frames[0][::2, ::2], shift, 1) for shift in range(42)],
        "too short": frames,
        "too little can be followed": noise,
        "too little can": np.zeros_like(noise),
    }
    for cause, pictures in cases.items():
        write_video(pictures, tmp_path / "bad.mp4", FPS)
        with pytest.raises(InputError, match=f"bad.mp4.*{cause}"):
            footage([tmp_path / "bad.mp4"], out=tmp_path / "data")


def test_a_missing_pycolmap_says_how_to_get_it(video, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(InputError, match=r"^pycolmap.*pip install pycolmap"):
        footage([video.path], out=tmp_path)


def test_slow_stretches_are_thinned_and_long_stops_and_jumps_cut():
    steps = [0.04] * 60 + [0.02] * 20 + [0] * 60 + [0.04] * 50 + [0.3] + [0.04] * 20
    positions = np.cumsum([0, *steps])[:, None] * [0.6, 0, 0.8]
    first, second = steady_clips(positions, FPS)
    assert first == [*range(60), *range(60, 81, 2)]
    assert second[1:] == list(range(141, 191))
    np.testing.assert_allclose(distances(positions[second]), 0.04)


def test_the_odd_steps_of_a_changed_frame_rate_are_absorbed():
    positions = np.cumsum(([0.02] * 12 + [0.01]) * 10)[:, None] * [1, 0, 0]
    (clip,) = steady_clips(positions, FPS)
    assert clip[-1] >= 128
    np.testing.assert_allclose(distances(positions[clip]), 0.04, atol=0.0101)


def test_upright_edges_correct_a_sloping_floor_and_clutter_does_not():
    rng, up, sloping = np.random.default_rng(0), np.array([0, 1, 0]), np.array([0.1, 0.99, 0.1])
    posts, clutter = np.cross(rng.normal(size=(100, 3)), up), rng.normal(size=(400, 3))
    np.testing.assert_allclose(plumb(0.1 * np.concatenate([posts, clutter]), sloping), up, atol=0.005)
    assert plumb(0.1 * clutter, sloping) is None


@pytest.mark.accept
def test_the_tunnel_is_straight(shared, tmp_path):
    start = time.perf_counter()
    (folder,) = footage([shared / "data/panoramas/tunnel.mp4"], out=tmp_path, width=960)
    walk = Walk.read(folder)
    chord = np.linalg.norm(walk.positions[-1])
    aside = np.linalg.norm(np.cross(walk.positions, walk.positions[-1] / chord), axis=1).max()
    print(f"{len(walk.names)} frames, {chord:.2f} m, {aside:.3f} m off a line, {time.perf_counter() - start:.0f} s")
    assert len(walk.names) > 85  # every other one of 188
    assert aside < 0.02 * chord
