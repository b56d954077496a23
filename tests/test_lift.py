"""Splats from a video, and growing a scene, against ray casts of the room that was filmed."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.base.errors import InputError
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import LIFT_PRESETS
from panoroam.core.jobs.lift import reconstruct
from panoroam.core.jobs.report import Stages
from panoroam.core.lift.adjust import Bundle
from panoroam.core.lift.frames import Exposure
from panoroam.core.lift.plain import span_plain
from panoroam.core.lift.poses import follow_path
from panoroam.core.lift.tracks import Sight
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import CubeStitcher
from panoroam.core.sphere.directions import to_pixels
from panoroam.core.splat.ply import read_ply
from panoroam.core.splat.render import Renderer
from panoroam.core.splat.survey import Surveyor
from panoroam.core.trajectory.shapes import shape
from panoroam.core.trajectory.trajectory import Trajectory, read_trajectory
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video

import truth

CPU, ROWS, COUNT, ROOM = torch.device("cpu"), 160, 25, generate_room(3)
ALONG = np.linspace(0, 1, COUNT)
WALK = np.stack([1.3 * ALONG, 0 * ALONG, 0.35 * np.sin(np.pi * ALONG)], 1)
ASKED = Trajectory(1.25 * WALK + 0.03 * np.sin(2 * np.pi * ALONG[:, None] * [1, 0, 1.5]), timing="frames")
LENGTH, ASIDE = Trajectory(WALK).length, np.array([1.1, -0.1, 0.3])
GLITCH, PASSER_BY = (9, 10), range(16, 19)


def spoil(index, picture):
    """As a video model does: the colours drift, two frames are of nothing, and something is there for a moment."""
    if index in GLITCH:
        return np.random.default_rng(0).integers(256, size=(10, 20, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    picture = np.uint8(picture * (1 - ALONG[index] * np.array([0.3, 0.2, 0.1])) + 8 * ALONG[index])
    if index in PASSER_BY:
        picture[55:115, 14 * index - 20 : 14 * index + 30] = 255, 0, 255
    return picture


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder, pictures = tmp_path_factory.mktemp("films"), [ROOM.picture(place, ROWS).image for place in WALK]
    write_video(pictures, folder / "walk.mp4", 30)
    write_video(map(spoil, range(COUNT), pictures), folder / "spoilt.mp4", 30)
    write_video(pictures[:1] * 8, folder / "still.mp4", 30)
    Image.fromarray(pictures[0]).save(folder / "first.png")
    np.save(folder / "depth.npy", ROOM.distance(WALK[0], np.float32(truth.rays(ROWS))))
    (folder / "asked.json").write_text(ASKED.to_json())
    return folder


@pytest.fixture(scope="module")
def lifted(films):
    options = "--path", films / "asked.json", "--depth", films / "depth.npy", "--steps", 60, "--out", films / "lifted"
    assert CliRunner().invoke(app, list(map(str, ["lift", films / "walk.mp4", *options]))).exit_code == 0
    return films / "lifted"


@pytest.fixture(scope="module")
def single(films):
    """From the first frame alone, with next to nothing explored."""
    step = Trajectory(np.array([[0, 0, 0], [-0.01, 0, 0]]))
    panoroam.scene(films / "first.png", depth=films / "depth.npy", path=step, stops=1, steps=60, out=films / "single")
    return films / "single"


def seen_from(folder, place):
    return Renderer(read_ply(folder / "scene.ply"), CPU).panorama(place, CubeStitcher(ROWS)).astype(float)


def psnr(folder, place, where=...):
    return -10 * np.log10(np.mean(((seen_from(folder, place) - ROOM.picture(place, ROWS).image)[where] / 255) ** 2))


def hidden(place):
    """The pixels of a panorama that show what the first frame does not."""
    rays = np.float32(truth.rays(ROWS))
    points = place + rays * ROOM.distance(place, rays)[..., None]
    reach = np.linalg.norm(points, axis=-1)
    first = ROOM.distance(WALK[0], np.float32(points / reach[..., None]))
    return (first > 0) & (first < 0.9 * reach) & (ROOM.distance(place, rays) > 0)


def missed(folder, rescale=False):
    found = read_trajectory(folder / "path.json")
    assert found.frames == COUNT
    scale = np.sum(found.points * WALK) / np.sum(found.points**2) if rescale else 1
    return np.sqrt(np.mean(np.sum((scale * found.points - WALK) ** 2, 1))) / LENGTH, scale


def test_the_path_is_corrected_and_what_was_hidden_is_right(lifted, single):
    assert {file.name for file in lifted.iterdir()} >= {"scene.ply", "preview.jpg", "view.html", "report.json"}
    print(missed(lifted), [psnr(folder, ASIDE, where) for where in (..., hidden(ASIDE)) for folder in (lifted, single)])
    assert missed(lifted)[0] < 0.01
    assert psnr(lifted, ASIDE) > 26
    assert psnr(lifted, ASIDE, hidden(ASIDE)) > psnr(single, ASIDE, hidden(ASIDE)) + 3
    assert Surveyor(read_ply(lifted / "scene.ply"), CPU).survey_around(ASIDE, CubeStitcher(64)).distance.all()


def test_without_depth_the_floor_gives_the_scale(films, tmp_path):
    panoroam.lift(films / "walk.mp4", path=ASKED, camera_height=-ROOM.bounds[0, 1].item(), steps=60, out=tmp_path)
    (error, scale), true = missed(tmp_path, rescale=True), np.load(films / "depth.npy")
    ratios = np.load(tmp_path / "depth.npy")[true > 0] / true[true > 0]
    print(error, scale, np.median(np.abs(ratios - 1)), psnr(tmp_path, ASIDE))
    assert error < 0.005
    assert scale == pytest.approx(1, abs=0.05)
    assert np.median(np.abs(ratios - 1)) < 0.06
    assert psnr(tmp_path, ASIDE) > 23


def test_drift_a_glitch_and_a_passer_by_leave_no_trace(films, lifted, tmp_path):
    report = panoroam.lift(films / "spoilt.mp4", path=ASKED, depth=films / "depth.npy", steps=60, out=tmp_path)
    print(report["notes"], missed(tmp_path), psnr(tmp_path, ASIDE))
    assert "frames are unlike the rest" in report["notes"][0]
    assert missed(tmp_path)[0] < 0.03
    assert psnr(tmp_path, ASIDE) > psnr(lifted, ASIDE) - 2
    red, green, blue = np.moveaxis(seen_from(tmp_path, WALK[PASSER_BY[1]]), -1, 0)
    assert np.mean((red > 200) & (green < 70) & (blue > 200)) < 1e-3


def test_the_paper_preset_fits_five_level_crops_of_evenly_spaced_frames(films):
    settings = LIFT_PRESETS["paper"]
    found = reconstruct(read_video(films / "walk.mp4"), ASKED, None, settings, Stages(CPU), silent)
    cameras = [target.camera for target, _ in zip(found.targets(settings), range(5), strict=False)]
    assert (settings.frames, len(found.frames)) == (100, COUNT)
    assert {(camera.size, round(np.degrees(2 * np.arctan(camera.spread)))) for camera in cameras} == {(512, 120)}
    yaws = sorted(np.degrees(np.arctan2(camera.axes[2, 2], camera.axes[2, 0])) % 360 for camera in cameras)
    np.testing.assert_allclose(yaws, [0, 72, 144, 216, 288], atol=1e-3)


@pytest.mark.parametrize(
    ("video", "options", "words"),
    [
        ("still.mp4", {"path": "forward"}, "hardly moves"),
        ("walk.mp4", {"path": Trajectory(np.zeros((2, 3)), timing="frames")}, "stays in one place"),
        ("walk.mp4", {"path": ASKED, "depth": "ground"}, "Leave it out"),
        ("first.png", {}, "cannot be read as a 360 video"),
    ],
)
def test_what_cannot_be_lifted_is_named_and_leaves_nothing(films, tmp_path, video, options, words):
    with pytest.raises(InputError, match=words):
        panoroam.lift(films / video, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["backward", "left", "loop"])
def test_a_wrong_path_is_corrected_or_refused(films, name):
    try:
        found = follow_path(read_video(films / "walk.mp4"), shape(name, 2).sample(COUNT), -ROOM.bounds[0, 1])
    except InputError as error:
        print(name, "refused")
        assert "does not follow this path" in str(error)  # noqa: PT017
    else:
        np.testing.assert_allclose(found.positions, WALK, atol=0.06)


def test_an_input_is_never_replaced(films):
    with pytest.raises(InputError, match="would be replaced"):
        panoroam.lift(films / "walk.mp4", path=ASKED, depth=films / "depth.npy", out=films, force=True)


def rows(splats):
    return {row.tobytes() for row in splats.means.numpy()}


def holes(folder, place):
    """The share of the view in which the backdrop shows, where the room is."""
    found = Surveyor(read_ply(folder / "scene.ply"), CPU).survey_around(place, CubeStitcher(ROWS)).distance
    true = ROOM.distance(place, np.float32(truth.rays(ROWS)))
    return np.mean((true > 0) & (found > 3 * true))


def test_growing_along_a_path_only_fills_holes(single, tmp_path):
    report = panoroam.grow(single / "scene.ply", path=Trajectory(WALK), out=tmp_path)
    old, new = read_ply(single / "scene.ply"), read_ply(tmp_path / "scene.ply")
    print(
        len(old), len(new), holes(single, ASIDE), holes(tmp_path, ASIDE), psnr(single, WALK[0]), psnr(tmp_path, WALK[0])
    )
    for name in "means", "scales", "colours", "opacities":
        torch.testing.assert_close(getattr(new, name)[: len(old)], getattr(old, name))
    assert len(old) == report["splats_before"] < len(new) < 1.3 * len(old)
    assert new.invented[len(old) :].all()
    assert holes(tmp_path, ASIDE) < holes(single, ASIDE) / 4
    assert psnr(tmp_path, WALK[0]) > psnr(single, WALK[0]) - 0.3
    assert len(json.loads((tmp_path / "path.json").read_text())["lookouts"]) > 0


def test_growing_by_a_video_replaces_guesses_and_keeps_what_was_seen(films, single, tmp_path):
    pictures = list(read_video(films / "walk.mp4").frames())[4:]
    write_video((np.uint8(0.8 * picture) for picture in pictures), tmp_path / "dim.mp4", 30)
    path = Trajectory(WALK[4] + 1.2 * (WALK[4:] - WALK[4]), timing="frames")
    panoroam.grow(single / "scene.ply", video=tmp_path / "dim.mp4", path=path, steps=60, out=tmp_path)
    old, new = read_ply(single / "scene.ply"), read_ply(tmp_path / "scene.ply")
    print(len(old), len(new), [psnr(f, ASIDE, hidden(ASIDE)) for f in (single, tmp_path)], psnr(tmp_path, WALK[0]))
    assert rows(old.where(~old.invented)) <= rows(new)
    assert len(new) < 1.5 * len(old)
    assert psnr(tmp_path, ASIDE, hidden(ASIDE)) > psnr(single, ASIDE, hidden(ASIDE)) + 2
    assert psnr(tmp_path, WALK[0]) > psnr(single, WALK[0]) - 1
    np.testing.assert_allclose(read_trajectory(tmp_path / "path.json").points, WALK[4:], atol=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_adjustment_recovers_any_walk_despite_turns_and_wrong_tracks(seed):
    rng = np.random.default_rng(seed)
    points, steps = rng.normal(size=(300, 3)), rng.normal((0.1, 0, 0), 0.04, (12, 3))
    points *= rng.uniform(3, 9, (300, 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    places, turns = (
        steps.cumsum(0) - steps[0],
        Rotation.from_rotvec(rng.normal(0, 0.01, (12, 3)) * np.c_[:12].clip(0, 1)),
    )
    rays = np.einsum("kij,kni->knj", turns.as_matrix(), points - places[:, None])
    rays[:, :30] += rng.normal(0, 0.5, (12, 30, 3))
    sights = [Sight(np.arange(300), row / np.linalg.norm(row, axis=1, keepdims=True)) for row in rays]
    guess = 1.3 * places + 0.05 * np.sin(np.arange(12)[:, None] * [0.5, 0.3, 0.7])
    cameras = Bundle.solve(sights, guess, 1 / 150, silent).cameras
    found = cameras.positions * np.sum(cameras.positions * places) / np.sum(cameras.positions**2)
    np.testing.assert_allclose(found, places, atol=3e-3)
    assert (Rotation.from_matrix(cameras.rotations) * turns.inv()).magnitude().max() < 5e-4


def test_exposure_is_undone_despite_a_fifth_of_the_picture_changing():
    rng = np.random.default_rng(0)
    reference = rng.integers(20, 230, (3000, 3), np.uint8)
    drifted = np.uint8(reference * [0.7, 0.9, 1.0] + [12, 5, -9] + 0.5)
    drifted[:600] = 200
    assert np.abs(Exposure.between(drifted, reference)(drifted[None])[0, 600:] - reference[600:].astype(int)).max() <= 2


def test_plain_walls_are_spanned_from_their_edges():
    picture, distance = truth.cast(np.zeros(3), truth.rays(128), pillar=False)
    edges = (picture != np.roll(picture, 1, 0)).any(-1) | (picture != np.roll(picture, 1, 1)).any(-1)
    spanned = span_plain(picture, np.where(edges, 1 / distance, 5).astype(np.float32), edges)
    assert np.quantile(np.abs(spanned * distance - 1)[8:64], 0.9) < 0.07


def test_directions_reach_their_pixels_to_a_hundredth_at_16k():
    rays = np.vstack([np.random.default_rng(0).normal(size=(5000, 3)), np.eye(3), 0 - np.eye(3)]).astype(np.float32)
    x, y, z = rays.T.astype(float)
    angles = np.stack([np.arctan2(z, x) + np.pi, np.arctan2(np.hypot(x, z), y)], 1)
    np.testing.assert_allclose(to_pixels(rays, 8192), angles * 8192 / np.pi - 0.5, atol=0.01)


def test_a_walk_of_a_tenth_of_a_pixel_a_frame_is_followed(tmp_path):
    walk = np.linspace(0, (0.7, 0, 0), 120)
    write_video((ROOM.picture(place, 96).image for place in walk), tmp_path / "slow.mp4", 30)
    found = follow_path(read_video(tmp_path / "slow.mp4"), 1.25 * walk, -ROOM.bounds[0, 1])
    np.testing.assert_allclose(found.positions, walk, atol=0.04)
