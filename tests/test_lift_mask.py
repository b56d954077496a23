"""A carrier and a logo are planted in a ray-cast walk, and masked. The room behind them is the truth."""

import sys

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.depth.depth import Depth
from panoroam.core.lift import poses
from panoroam.core.lift.masks import continued
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import CubeStitcher
from panoroam.core.splat.ply import read_ply
from panoroam.core.splat.render import Renderer
from panoroam.core.trajectory.trajectory import Trajectory, read_trajectory
from panoroam.core.video.files import write_video

import truth

ROWS, ROOM, ALONG = 128, generate_room(3), np.linspace(0, 1, 17)
WALK = np.stack([1.3 * ALONG, 0 * ALONG, 0.35 * np.sin(np.pi * ALONG)], 1)
PATH, RAYS = Trajectory(1.2 * WALK, timing="frames"), np.float32(truth.rays(ROWS))
MASK = RAYS @ np.array([-0.28, -0.96, 0]) > np.cos(np.radians(20))  # the carrier
MASK[88:100, 190:208] = True  # the logo, over the edge of the rug


def planted(picture, seed):
    tiles = np.random.default_rng(seed).integers(2, size=(ROWS // 4, ROWS // 2)).repeat(4, 0).repeat(4, 1)
    return np.where(MASK[..., None], np.uint8([[255, 0, 255], [0, 255, 0]])[tiles], picture)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder, pictures = tmp_path_factory.mktemp("masked"), [ROOM.picture(place, ROWS).image for place in WALK]
    for seed in 0, 1:
        write_video([planted(picture, seed) for picture in pictures], folder / f"{seed}.mp4", 30, lossless=True)
    Image.fromarray(MASK).resize((480, 270)).save(folder / "mask.png")  # as painted on a 16:9 screenshot
    np.save(folder / "depth.npy", depth := ROOM.distance(WALK[0], RAYS))
    np.save(folder / "carried.npy", np.where(MASK, np.float32(0.3), depth))
    (folder / "path.json").write_text(PATH.to_json())
    return folder


def score(folder, place):
    """Behind the mask: the PSNR, and the share that has the planted colours."""
    shown = Renderer(read_ply(folder / "scene.ply"), torch.device("cpu")).panorama(place, CubeStitcher(ROWS))
    found, true = shown[MASK].astype(float), ROOM.picture(place, ROWS).image[MASK]
    garish = np.abs((found - true) @ [0.5, -1, 0.5]) > 60
    return -10 * np.log10(np.mean(((found - true) / 255) ** 2)), garish.mean()


def test_what_is_masked_leaves_no_trace_and_is_covered_from_other_frames(films, tmp_path):
    options = {"path": PATH, "camera_height": -ROOM.bounds[0, 1].item(), "steps": 30}
    for seed in "01":
        panoroam.lift(films / f"{seed}.mp4", mask=films / "mask.png", out=tmp_path / seed, **options)
    assert (tmp_path / "0/scene.ply").read_bytes() == (tmp_path / "1/scene.ply").read_bytes()
    for place in WALK[::8]:
        psnr, garish = score(tmp_path / "0", place)
        assert (psnr > 23, garish) == (True, 0)  # filling each frame from round the mask gives 19 to 25 dB
    np.testing.assert_allclose(read_trajectory(tmp_path / "0/path.json").points, WALK, atol=0.08)
    assert np.mean(np.load(tmp_path / "0/depth.npy") < 0.6 * np.load(films / "depth.npy")) < 0.005  # no ghosts


def test_a_depth_map_that_shows_the_carrier_gets_the_floor_back(films):
    true = np.load(films / "depth.npy")
    errors = continued(Depth(np.load(films / "carried.npy")), MASK).distance[80:] / true[80:] - 1
    assert np.quantile(np.abs(errors[MASK[80:]]), 0.9) < 0.05


def test_growing_takes_a_mask(films, tmp_path):
    Image.fromarray(ROOM.picture(WALK[0], ROWS).image).save(tmp_path / "first.png")
    step = Trajectory(np.array([[0, 0, 0], [-0.01, 0, 0]]))
    panoroam.scene(tmp_path / "first.png", depth=films / "depth.npy", path=step, stops=1, steps=0, out=tmp_path / "old")
    options = "--video", films / "0.mp4", "--mask", films / "mask.png", "--path", films / "path.json", "--steps", 12
    command = ["grow", tmp_path / "old/scene.ply", *options, "--out", tmp_path]
    assert CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).exit_code == 0
    assert len(read_ply(tmp_path / "scene.ply")) > len(read_ply(tmp_path / "old/scene.ply"))
    assert [score(tmp_path, place)[1] for place in WALK[::8]] == [0, 0, 0]


@pytest.mark.parametrize(("mask", "words"), [(~MASK, r"[89]\d%"), (MASK & False, " 0%")])
def test_an_inverted_or_empty_mask_is_refused(films, tmp_path, mask, words):
    Image.fromarray(mask).save(tmp_path / "mask.png")
    with pytest.raises(panoroam.InputError, match=words):
        panoroam.lift(films / "0.mp4", mask=tmp_path / "mask.png", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_with_depth_and_no_path_no_floor_is_needed(films, tmp_path, monkeypatch):
    monkeypatch.setattr(poses, "find_floor", lambda *_: None)
    options = {"mask": films / "mask.png", "depth": films / "carried.npy", "steps": 0}
    panoroam.lift(films / "0.mp4", out=tmp_path, **options)
    np.testing.assert_allclose(read_trajectory(tmp_path / "path.json").points, WALK, atol=0.08)
    assert np.load(tmp_path / "depth.npy")[MASK].min() > 0.5


def test_a_missing_pycolmap_is_named(films, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(panoroam.InputError, match=r"pip install pycolmap.*or give the path"):
        panoroam.lift(films / "0.mp4", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
