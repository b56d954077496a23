"""Training data, against the meshes that it was made from and the released trainer's tables."""

import json

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

import panoroam
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.video.walk import Walk, scene_folders
from panoroam.train.data.clips import Clips, camera_of, pick
from panoroam.train.data.layout import write_walk
from panoroam.train.data.pairs import pairs
from panoroam.train.data.posed import read_posed
from panoroam.train.data.walks import free_cells, plan_walk, walks
from panoroam.train.video import training_levels

import golden
import truth
from test_learned import command


@pytest.mark.golden
def test_the_released_trainers_tables():
    g, config = golden.tensors("tables"), golden.config()
    found = dict(zip(("train.sigmas", "train.weights"), training_levels(), strict=True))
    for speed in config.train_speeds:
        found[f"train.pick.{speed}"] = offsets = pick(speed, 81)
        found[f"train.traj.{speed}"] = camera_of(g["train.centres"].numpy()[config.train_start_frame - 1 + offsets])
    assert found.keys() | {"train.centres"} == {name for name in g if name.startswith("train.")}
    for name, value in found.items():
        torch.testing.assert_close(torch.as_tensor(value), g[name], atol=1e-5, rtol=0, check_dtype=False)


def test_a_walk_is_steady_level_clear_and_shows_its_place(tmp_path):
    result = command("data", "walks", "--depth", rooms=1, first_room=4, frames=150, width=64, out=tmp_path)
    assert result.exit_code == 0, result.output
    ((folder,), room) = scene_folders(tmp_path), generate_room(4)
    matrix = json.loads((folder / "transforms.json").read_text())["per_image"]["pano_camera0/frame_0150.png"]
    positions = Walk.read(folder).positions
    assert np.array_equal(np.array(matrix["transform_matrix"])[:3], np.column_stack([np.eye(3), positions[-1]]))
    assert np.percentile(np.linalg.norm(np.diff(positions, axis=0), axis=1), [3, 100]) == pytest.approx(0.02, rel=0.03)
    assert positions[:, 1] == pytest.approx(0, abs=0.02)  # the floor is at -1.4
    reach = np.array([room.distance(at, panorama_rays(201)[100:101]) for at in positions[::5]])
    assert reach[reach > 0].min() > 0.25
    image, distance = room.panorama(positions[-1], 32)
    assert np.abs(np.array(Image.open(folder / "pano_camera0/frame_0150.png")) - image.image.astype(int)).mean() < 0.1
    assert np.median(np.abs(np.array(Image.open(folder / "depth/frame_0150.png")) / 1000 - distance)) < 1e-3
    with pytest.raises(panoroam.InputError, match="other settings"):
        walks(out=tmp_path, rooms=1, first_room=4, frames=10, width=64)


def test_a_data_set_keeps_its_split_and_refuses_another_source_of_the_same_name(tmp_path):
    for folder, side in ("a", 2), ("b", 3):
        (tmp_path / folder).mkdir()
        trimesh.creation.box(bounds=[[-side, 0, -2], [side, 3, 2]]).export(tmp_path / folder / "scene.ply")
    (out := tmp_path / "set").mkdir()
    (out / "split.json").write_text('{"train": ["old/x"], "val": ["y"]}')
    options = {"out": out, "frames": 4, "width": 64}
    for _ in range(2):
        walks([tmp_path / "a/scene.ply"], **options)
    for folder, changes in ("b", {}), ("a", {"test": True}), ("a", {"floor": 0.1}):
        with pytest.raises(panoroam.InputError, match="another source"):
            walks([tmp_path / folder / "scene.ply"], **options, **changes)
    assert json.loads((out / "split.json").read_text()) == {"train": ["old/x", "scene_walk0"], "val": ["y"], "test": []}


def test_waypoints_cover_half_the_floor():
    ground = np.random.default_rng(0).uniform((0, 0, 0), (4, 0, 4), (20_000, 3))
    cells = free_cells(ground, None, "")
    positions = plan_walk(cells, 800, np.random.default_rng(0))
    assert (np.linalg.norm(cells[:, None] - positions, axis=2).min(1) < 0.6).mean() > 0.5


def test_meshes_and_splats_can_be_walked(box_files, tmp_path):
    box = trimesh.creation.box(bounds=[[-2, 3, -2], [2, 6, 2]])
    upper_is_red = Image.fromarray(np.uint8([[[255, 0, 0]], [[0, 0, 255]]]).repeat(8, 0).repeat(4, 1))
    box.visual = trimesh.visual.TextureVisuals(
        np.column_stack([np.full(8, 0.5), (box.vertices[:, 1] - 2) / 5]), image=upper_is_red
    )
    box.export(tmp_path / "box.glb")
    panoroam.scene(box_files[0], depth=box_files[1], out=tmp_path, steps=0, stops=1, planner="ring")
    mesh, splats = map(
        Walk.read, walks([tmp_path / "box.glb", tmp_path / "scene.ply"], out=tmp_path / "data", frames=3, width=128)
    )
    assert mesh.positions[:, 1] == pytest.approx(3 + 1.4, abs=0.01)
    assert mesh.picture(0)[[0, -1], 0].argmax(1).tolist() == [0, 2]
    assert np.median(np.abs(splats.picture(1) - truth.cast(splats.positions[1], truth.rays(64))[0].astype(int))) < 10


def test_clips_hold_the_frames_that_their_speed_and_window_say(tmp_path):
    write_walk(
        tmp_path / "a", ((np.array([0.02 * n, 0, 0]), np.full((32, 64, 3), n, np.uint8), None) for n in range(250))
    )
    clips, stills = Clips.of(tmp_path, 21, 64, False), []
    for index in range(40):
        sample = clips.preview(index)
        source, target = (sample[name][:, 0, 0, 0].long() for name in ("source", "target"))
        assert source.tolist() == list(range(target[0] - len(source), target[0]))
        assert (target[-1] - target[0]) / 20 == pytest.approx(2 ** sample["speed"].item(), rel=0.02)
        assert sample["camera"][-1, 3] == pytest.approx(5, abs=0.8)
        stills.append(len(source) == 1)
        sample = clips.refine(index)
        source, target = (sample[name][:, 0, 0, 0].long() for name in ("source", "target"))
        shown = np.flatnonzero((source >= target[0]) & (source <= target[-1]))
        assert source[shown[[0, -1]]].tolist() == target[[0, -1]].tolist()
        assert sample["mask"][round(shown.mean() / 4)] > 0.3
    assert 0.65 < np.mean(stills) < 0.95


def simulate(folder, room, positions, cubes):
    """As a simulator with y up, x right and -z forward would write them, with the camera turned at random."""
    folder.mkdir()
    poses, offsets = {}, (np.arange(64) + 0.5) / 32 - 1
    faces = {"front": (0, 0), "right": (-90, 0), "back": (180, 0), "left": (90, 0), "up": (0, 90), "down": (0, -90)}
    for number, position in enumerate(positions):
        turn = Rotation.from_euler("YXZ", [70 * number + 20, 5, -3], degrees=True)
        poses[f"f{number}"] = {
            "position": [position[2], position[1], -position[0]],
            "rotation": turn.as_quat().tolist(),
        }
        pinhole = np.stack(np.broadcast_arrays(offsets, -offsets[:, None], -1.0), -1)
        views = {
            f"_{name}": Rotation.from_euler("YX", aim, degrees=True).apply(pinhole.reshape(-1, 3)).reshape(64, 64, 3)
            for name, aim in faces.items()
        }
        for suffix, local in (views if cubes else {"": panorama_rays(64)[..., ::-1] * (1, 1, -1)}).items():
            rays = np.float32((local @ turn.as_matrix().T)[..., ::-1] * (-1, 1, 1))
            lengths = np.linalg.norm(rays, axis=2)
            colours = room.colour(position, rays / lengths[..., None])
            Image.fromarray(np.uint8(255 * colours)).save(folder / f"f{number}{suffix}.png")
            np.save(
                folder / f"f{number}{suffix}_depth.npy", room.distance(position, rays / lengths[..., None]) / lengths
            )
    (folder / "poses.json").write_text(json.dumps(poses))


@pytest.mark.parametrize("cubes", [False, True])
def test_pairs_from_a_simulators_frames(tmp_path, cubes, caplog):
    room, positions = generate_room(5), np.array([[0.2 * n - 0.8, 0, 0.1 * n] for n in range(9)])
    simulate(tmp_path / "house", room, positions, cubes)
    frame = read_posed(tmp_path / "house", 9)[1]
    assert np.allclose(frame.position, positions[1])
    assert np.median(np.abs(frame.read(32)[1] - room.distance(positions[1], panorama_rays(32)))) < 0.03

    spoilt = "f8_down" if cubes else "f8"
    Image.new("RGB", Image.open(tmp_path / f"house/{spoilt}.png").size).save(tmp_path / f"house/{spoilt}.png")
    depth = np.load(tmp_path / f"house/{spoilt}_depth.npy")
    depth[: len(depth) // (1 if cubes else 8)] = 0
    np.save(tmp_path / f"house/{spoilt}_depth.npy", depth)
    assert pairs([tmp_path / "house"], out=tmp_path / "pairs", width=128) == 8 * 6
    assert "frame 9 of house" in caplog.text

    listed = {pair["cast"]: pair for pair in json.loads((tmp_path / "pairs/house/pairs.json").read_text())["pairs"]}
    assert {name for name in listed if name.startswith("0-")} == {f"0-{n}.png" for n in range(1, 7)}
    cast, mask, target = (
        np.array(Image.open(tmp_path / "pairs/house" / listed["0-4.png"][key]), int)
        for key in ("cast", "mask", "target")
    )
    assert 0.002 < mask.mean() < 0.15
    assert np.median(np.abs(cast - target)[mask == 0]) <= 3
    assert listed["0-4.png"]["motion"] == pytest.approx(
        (positions[0] - positions[4]) / np.ptp(room.bounds[:, 1]), abs=0.02
    )
