"""Source projection, against pictures that were ray-cast from where each frame stands."""

import json
import subprocess
import sys
import tracemalloc
from collections import deque
from functools import cache

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import DepthSettings
from panoroam.core.depth.depth import Depth, invert
from panoroam.core.depth.files import read_depth
from panoroam.core.jobs.sharpen import choose_height, positions, sharpened
from panoroam.core.lift.sharpen.blend import enlarge
from panoroam.core.lift.sharpen.rows import place_row
from panoroam.core.lift.sharpen.sharpener import Sharpener
from panoroam.core.lift.sharpen.source import STILL, Source
from panoroam.core.lift.sharpen.view import Pose, draw
from panoroam.core.panorama.files import read_panorama
from panoroam.core.panorama.panorama import Panorama
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import even_directions
from panoroam.core.trajectory.trajectory import Trajectory, read_trajectory
from panoroam.core.video.files import write_video
from panoroam.core.video.video import Video, read_video

import truth

HEIGHT, FRAME = 384, 180
ORIGIN, NEAR, FAR = (0.0, 0.0, 0.0), (0.25, 0.0, -0.2), (-0.55, 0.1, 0.5)
ERROR = np.array([0.03, -0.02, 0.03])  # metres; as many pixels as 2 cm is in a frame 960 wide
room = cache(generate_room)


@cache
def picture(position):
    return room(5).picture(np.array(position), HEIGHT).image


@cache
def distance():
    return room(5).distance(np.zeros(3), truth.rays(HEIGHT))


def rough_depth():
    """As a model gives it: half the size, with soft edges, and some per cent out."""
    inverse = gaussian_filter(invert(distance()), 2, mode="wrap")[::2, ::2]
    return Depth(invert(inverse * np.exp(0.05 * np.sin(4 * truth.rays(HEIGHT // 2)).prod(-1))), predicted=True)


def sharpener(depth=None):
    return Sharpener(Panorama(picture(ORIGIN)), depth or Depth(distance()), FRAME, HEIGHT)


def reduced(image):
    return cv2.resize(image, (2 * FRAME, FRAME), interpolation=cv2.INTER_AREA)


def bicubic(frame, height=HEIGHT):
    return cv2.resize(frame, (2 * height, height), interpolation=cv2.INTER_CUBIC)


def gain(result, plain, real, part=np.s_[:]):
    """Decibels."""
    errors = [np.mean((image[part].astype(float) - real[part]) ** 2) for image in (plain, result)]
    return 10 * np.log10(errors[0] / (errors[1] + 1e-6))


def ghosts(result, plain, real):
    """The share of pixels with a colour that truth has nowhere beside them, and that enlarging did not put there."""

    def stray(image):
        return np.maximum(cv2.subtract(image, cv2.dilate(real, None)), cv2.subtract(cv2.erode(real, None), image)).max(
            -1
        )

    return np.mean((stray(result) > 24) & (stray(plain) < 8))


def test_a_row_of_directions_is_placed_to_a_hundredth_of_a_pixel_at_16k():
    rays = np.vstack([even_directions(5000), np.eye(3, dtype=np.float32)])
    found = np.empty((2, len(rays)), np.float32)
    place_row(*np.ascontiguousarray(rays.T), 8192, *found)
    x, y, z = rays.T.astype(float)
    angles = np.array([np.arctan2(z, x) + np.pi, np.arctan2(np.hypot(x, z), y)])
    np.testing.assert_allclose(found, angles * 8192 / np.pi - 0.5, atol=0.01)


def test_depth_is_drawn_where_it_is_and_not_behind_the_pillar():
    position = np.array([0.5, 0.2, 0.9])
    drawn = draw(invert(truth.cast(np.zeros(3), truth.rays(128))[1]), Pose(position)).inverse
    real = truth.cast(position, truth.rays(128))[1]
    points = position + truth.rays(128) * real[..., None]
    reach = np.linalg.norm(points, axis=-1)
    hidden = truth.cast(np.zeros(3), points / reach[..., None])[1] < 0.7 * reach
    assert hidden.sum() > 100
    assert np.mean(drawn[hidden] < 0) > 0.9
    right = np.abs(drawn * real - 1) < 0.01
    assert right[~hidden].mean() > 0.98
    assert right[:, [0, -1]].mean() > 0.97  # the seam
    assert right[[0, -1]].mean() > 0.97  # the poles


@pytest.mark.parametrize(("rows", "height"), [(48, 128), (50, 102), (46, 46)])
def test_enlarging_has_no_seam(rows, height):
    image = np.random.default_rng(0).integers(0, 256, (rows, 2 * rows, 3), np.uint8)
    turned = np.roll(enlarge(np.roll(image, rows, 1), height), height, 1)
    np.testing.assert_allclose(enlarge(image, height).astype(int), turned, atol=1)


def test_a_source_that_is_finer_than_the_result_does_not_alias():
    stripes = np.zeros((256, 512, 3), np.uint8)
    stripes[:, ::2] = 200
    view = draw(np.full((64, 128), 0.5, np.float32), Pose(np.array([0.02, 0, 0])))
    painted = Source(stripes).paint(view, STILL, np.zeros((64, 128, 3), np.uint8), 128)
    assert np.abs(painted[32:-32] - 100.0).max() < 10


@pytest.mark.parametrize(("position", "least"), [(ORIGIN, 10), (NEAR, 3), (FAR, 2.5)])
def test_detail_comes_back_all_round(position, least):
    real, frame = picture(position), reduced(picture(position))
    result = sharpener()(frame, np.array(position))
    assert gain(result, bicubic(frame), real) > least
    assert gain(result, bicubic(frame), real, np.s_[:, [0, 1, 2, -3, -2, -1]]) > 1
    assert gain(result, bicubic(frame), real, np.s_[-20:]) > -0.5
    assert np.abs(result[[0, -1]] - real[[0, -1]].astype(int)).max() < 12


def test_a_wrong_pose_is_corrected_and_leaves_no_double_edges():
    real = np.roll(picture(FAR), 2, 1)  # the camera has turned, too
    frame, plain = reduced(real), bicubic(reduced(real))
    result = sharpener()(frame, FAR + ERROR)
    view = draw(invert(distance()), Pose(FAR + ERROR))
    unaligned = Source(picture(ORIGIN)).paint(view, STILL, frame, HEIGHT)
    assert gain(unaligned, plain, real) < 0 < 2.5 < gain(result, plain, real)
    assert ghosts(result, plain, real) < 1e-3 < 2e-2 < ghosts(unaligned, plain, real)


def test_with_small_depth_the_first_frame_is_still_the_source_and_later_ones_gain():
    for position, least in (ORIGIN, 15), (FAR, 2):
        real, frame = picture(position), reduced(picture(position))
        result = sharpener(Depth(room(5).distance(np.zeros(3), truth.rays(FRAME))))(frame, np.array(position))
        assert gain(result, bicubic(frame), real) > least
        assert ghosts(result, bicubic(frame), real) < 1e-3


def test_a_path_that_strays_slowly_is_followed():
    frame, follower = reduced(picture(NEAR)), sharpener()
    for step in range(8):
        result = follower(frame, NEAR + 2.5 * step * ERROR)
    assert gain(result, bicubic(frame), picture(NEAR)) > 3


def wobbled(image):
    rows, columns = np.mgrid[:HEIGHT, : 2 * HEIGHT].astype(np.float32)
    shift = 2.5 * np.sin(6 * np.pi * columns / HEIGHT) * np.sin(np.pi * rows / HEIGHT)
    return cv2.remap(image, columns + shift, rows - shift / 2, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_WRAP)


def graded(image):
    shade = 1 + 0.12 * truth.rays(HEIGHT)[..., :1]
    return np.uint8((255 * (image / 255) ** 1.25 * [0.95, 0.85, 0.7] * shade + 12).clip(0, 255))


@pytest.mark.parametrize("fault", ["rough depth", "wobble", "colour", "soft", "noise"])
def test_faults_of_generated_video_leave_a_gain(fault):
    real = {"wobble": wobbled, "colour": graded}.get(fault, np.copy)(picture(FAR))
    frame = reduced(cv2.GaussianBlur(real, (0, 0), 2) if fault == "soft" else real)
    if fault == "noise":
        frame = np.uint8(np.random.default_rng(0).normal(frame + 0.5, 4).clip(0, 255))
    result = sharpener(rough_depth() if fault == "rough depth" else None)(frame, FAR + ERROR)
    assert gain(result, bicubic(frame), real) > 1.5
    assert ghosts(result, bicubic(frame), real) < 1e-3
    np.testing.assert_allclose(result.mean((0, 1)), frame.mean((0, 1)), atol=4)


@pytest.mark.parametrize("thing", ["plain", "patterned"])
def test_something_new_is_left_alone(thing):
    real, inside = picture(NEAR).copy(), np.s_[236:304, 306:454]
    checks = np.indices((80, 160)).sum(0)[..., None] // 8 % 2 * 40 - 20
    real[230:310, 300:460] = (40, 90, 200) if thing == "plain" else real[230:310, 300:460].mean((0, 1)) + checks
    frame, plain = reduced(real), bicubic(reduced(real))
    result = sharpener()(frame, np.array(NEAR))
    assert np.abs(result[inside] - plain[inside].astype(int)).max() <= 3
    assert gain(result, plain, real, np.s_[:220]) > 2


def test_another_place_is_only_enlarged():
    frame = room(6).picture(np.zeros(3), FRAME).image
    np.testing.assert_array_equal(sharpener()(frame, np.array(NEAR)), enlarge(frame, HEIGHT))


def test_a_surface_that_comes_and_goes_does_not_flicker():
    frame, part, steady = reduced(picture(NEAR)), np.s_[270:330], sharpener()
    covered, plain = frame.copy(), bicubic(frame)
    covered[120:160] = 255 - covered[120:160]
    added = [
        np.std(steady(shown, np.array(NEAR))[part] - plain[part].astype(float))
        for shown in (frame, covered, frame, covered, frame, frame, frame, frame)
    ]
    assert max(added[2], added[4]) < 0.5 * added[0]
    assert added[4] < added[5] < added[6]
    assert added[7] > 0.9 * added[0]


def test_a_wall_that_comes_close_keeps_the_frames_own_detail():
    def wall(position, height):
        rays = truth.rays(2 * height)
        points = position + rays * truth.cast(position, rays, pillar=False)[1][..., None]
        pattern = np.sin(points * 9).sum(-1) * 25 + np.sin(points * 150).sum(-1) * 2 + 128
        return np.uint8(cv2.resize(np.dstack([pattern] * 3), (2 * height, height), interpolation=cv2.INTER_AREA))

    depth, position = Depth(truth.cast(np.zeros(3), truth.rays(128), pillar=False)[1]), np.array([3.2, 0, 0])
    frame, ahead = wall(position, 120), np.s_[96:160, 224:288]
    result = Sharpener(Panorama(wall(np.zeros(3), 256)), depth, 120, 256)(frame, position)
    assert np.std(result[ahead] - bicubic(frame, 256)[ahead].astype(int)) < 0.7


def test_a_frame_that_aliases_a_fine_pattern_still_takes_it():
    grain = gaussian_filter(np.random.default_rng(0).normal(0, 40, picture(ORIGIN).shape[:2]), 0.6)
    real = np.uint8((picture(ORIGIN) + grain[..., None]).clip(0, 255))
    frame = cv2.resize(real, (2 * FRAME, FRAME), interpolation=cv2.INTER_NEAREST_EXACT)
    result = Sharpener(Panorama(real), Depth(distance()), FRAME, HEIGHT)(frame, np.zeros(3))
    assert gain(result, bicubic(frame), real) > 5


def test_a_closed_path_ends_on_its_start():
    square = np.array([[0.0, 0, 0], [1, 0, 0], [1, 0, 1], [0, 0, 1]])
    np.testing.assert_allclose(positions(Trajectory(square, True), 5), [*square, square[0]], atol=1e-6)
    np.testing.assert_allclose(positions(Trajectory(square, True, "frames"), 4), square)


@pytest.mark.parametrize(("source", "width"), [(1001, 2000), (6000, 8192)])
def test_the_width_is_the_sources_as_far_as_video_allows(source, width):
    panorama = Panorama(np.broadcast_to(np.uint8(0), (source, 2 * source, 3)))
    assert 2 * choose_height(Video(None, [0], 480, 30, None), panorama, None) == width


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharpen")
    write_video((reduced(picture(position)) for position in (ORIGIN, NEAR, FAR)), folder / "walk.mp4", 24, speed=2.0)
    Image.fromarray(picture(ORIGIN)).save(folder / "pano.png")
    Image.fromarray(picture(ORIGIN)[::4, ::4]).save(folder / "small.png")
    Image.fromarray(picture(ORIGIN)[::-1]).save(folder / "other.png")
    np.save(folder / "depth.npy", distance())
    (folder / "path.json").write_text(Trajectory(np.array([ORIGIN, NEAR, FAR]), timing="frames").to_json())
    return folder


def command(files, out, *options):
    given = {"source": "pano.png", "depth": "depth.npy", "path": "path.json"}
    flags = [f"--{name}={files / file}" for name, file in given.items()]
    options = [option.format(files) for option in options]
    return CliRunner().invoke(app, ["sharpen", str(files / "walk.mp4"), *flags, f"--out={out}", *options])


def test_the_command_writes_a_sharper_360_video(files, tmp_path):
    out = tmp_path / "sharp.mp4"
    assert command(files, out).exit_code == 0
    with av.open(out) as container:
        assert container.streams.video[0].average_rate == 24
        results = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert b"equirectangular" in out.read_bytes()
    for result, frame, position in zip(
        results, read_video(files / "walk.mp4").frames(), (ORIGIN, NEAR, FAR), strict=True
    ):
        assert gain(result, bicubic(frame), picture(position)) > 1
    assert "--force" in command(files, out).output
    again = command(files, out, "--force", "--width=400", "--source={}/other.png")
    assert "3 of 3 frames show too little" in again.output
    assert read_video(out).height == 200


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--width=402", "multiple of 4"),
        ("--width=200", "from 360 to 8192"),
        ("--source={}/small.png", "less detail than the video"),
        ("--depth={}/none.npy", "no such file"),
        ("--path={}/pano.png", "is not UTF-8 text"),
        ("--out={}/walk.mp4", "would be replaced"),
        ("--out={}/sharp.gif", "only .mp4"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(files, tmp_path, option, message):
    result = command(files, tmp_path / "new/sharp.mp4", option, "--force")
    assert result.exit_code == 2
    assert message in result.output
    assert not list(tmp_path.iterdir())


def test_memory_does_not_grow_with_the_video(tmp_path):
    def peak(count):
        write_video([reduced(picture(NEAR))] * count, tmp_path / "still.mp4", 30)
        given = read_video(tmp_path / "still.mp4"), Panorama(picture(ORIGIN)), Depth(distance())
        tracemalloc.start()
        deque(sharpened(*given, Trajectory(np.array([NEAR] * count), timing="frames"), None, silent), 0)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10) < peak(2) + picture(NEAR).nbytes


# Three rows in each 48, at heights that change from frame to frame: all of the truth would take ten minutes.
CAST_ROWS = """
import json, sys, judge, numpy as np
world, rays = judge.load(sys.argv[1]), judge.panorama_rays(2048).reshape(1024, 2, 4096, 3)
for frame, position in enumerate(json.load(open(sys.argv[2] + "/true.json"))["points"]):
    rows = np.add.outer(np.arange(7 * frame % 46, 1022, 48), np.arange(3)).ravel()
    colours = judge.to_bytes(world.colour(np.array(position), rays[rows].reshape(-1, 4096, 3)))
    np.savez(f"{sys.argv[2]}/{frame}.npz", rows=rows, colours=colours)
"""


def score_walk(video, source, depth, trajectory, truths):
    """For each frame: decibels over bicubic, and the share of ghosts."""
    scores = []
    results = sharpened(video, read_panorama(source), read_depth(depth, DepthSettings()), trajectory, 2048, silent)
    for number, (result, frame) in enumerate(zip(results, video.frames(), strict=True)):
        with np.load(truths / f"{number}.npz") as real:
            images = result[real["rows"]], bicubic(frame, 1024)[real["rows"]], real["colours"]
        bands = [ghosts(*(image[top : top + 3] for image in images)) for top in range(0, len(images[0]), 3)]
        scores.append((gain(*images), np.mean(bands)))
    return np.array(scores).T


@pytest.mark.accept
def test_ray_cast_walks_gain_three_decibels(shared, tmp_path):
    def python(*arguments):
        subprocess.run([sys.executable, "-B", *arguments], check=True, cwd=shared / "judge")

    means = {}
    for name in ("kitchen", "living_room", "sponza"):
        source, walk = tmp_path / name / "source", tmp_path / name / "walk"
        python("judge.py", "cast", name, source)
        python("judge.py", "walk", name, walk)
        python("-c", CAST_ROWS, name, walk)
        video, points = read_video(walk / "walk.mp4"), np.array(json.loads((walk / "true.json").read_text())["points"])
        reach = np.linalg.norm(points, axis=1)
        gains, _ = score_walk(
            video, source / "pano.png", source / "depth.npy", Trajectory(points, timing="frames"), walk
        )
        means[name] = gains[(reach > 0.01) & (reach <= 1)].mean()  # a frame at the source itself would flatter it
        lifted = tmp_path / name / "lifted"
        panoroam.lift(walk / "walk.mp4", path=walk / "asked.json", depth=walk / "depth.npy", out=lifted)
        path = read_trajectory(lifted / "path.json")
        gains, strays = score_walk(video, source / "pano.png", lifted / "depth.npy", path, walk)
        print(name, f"{means[name]:.2f} dB; lifted, {gains.min():.2f} dB at worst and {strays.max():.3%} ghosts")
        assert gains.min() > 0
        assert strays.max() < 1e-3
    assert min(means.values()) >= 3
