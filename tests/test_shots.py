"""What `render` writes, read by other people's readers and compared with pencil-and-paper geometry."""

import json
import logging
import re
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from pygltflib import GLTF2
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import panoroam
from panoroam import InputError, Trajectory
from panoroam.cli.commands import app
from panoroam.core.panorama.files import write_panorama
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.ply import write_ply
from panoroam.core.splat.render import Renderer
from panoroam.core.splat.spz import write_spz
from panoroam.core.trajectory.aim import yaws_ahead
from panoroam.core.trajectory.shapes import shape
from panoroam.core.video.files import choose_codec, write_video
from panoroam.core.video.video import read_video

import discs
import truth

SPHERICAL, GPANO = "{http://ns.google.com/videos/1.0/spherical/}", "{http://ns.google.com/photos/1.0/panorama/}"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    write_ply(discs.room(0.05), folder / "scene.ply")
    boxes = [[[-1, 0, -1], [-0.9, 0.1, -0.9]], truth.PILLAR.tolist()]
    (folder / "graph.json").write_text(json.dumps({"objects": {"Pillar": {"boxes": boxes}, "ghost": {}}}))
    return folder / "scene.ply"


def run(*arguments):
    return CliRunner().invoke(app, ["render", *map(str, arguments)])


def decode(path):
    """The frames, the kinds of side data on the first, and the stream's codec and tag."""
    with av.open(str(path)) as container:
        frames, codec = list(container.decode(video=0)), container.streams.video[0].codec_context
        sides = {kind.name: bytes(data) for kind, data in frames[0].side_data.items()}
        return np.array([frame.to_ndarray(format="rgb24") for frame in frames]), sides, (codec.name, codec.codec_tag)


def version_1(path):
    xml = re.search(rb"<\?xml.*?</rdf:SphericalVideo>", path.read_bytes())
    return xml and {field.tag.removeprefix(SPHERICAL): field.text for field in ElementTree.fromstring(xml[0])}


def gpano(path):
    with Image.open(path) as picture:
        root = ElementTree.fromstring(picture.info["xmp"])
    return {name.removeprefix(GPANO): value for element in root.iter() for name, value in element.attrib.items()}


def wrong(picture, expected):
    """The share of pixels that show another surface."""
    return (np.abs(picture.astype(int) - expected).max(-1) > 64).mean()


def assert_shows(picture, expected):
    assert wrong(picture, expected) < 0.07
    assert min(wrong(picture[::-1], expected), wrong(picture[:, ::-1], expected)) > 0.15


def read_camera(path):
    """The lens, the times, and for each key the place and the right, up and back axes, all in the world frame."""
    file = GLTF2().load(str(path))
    data, (animation,) = file.get_data_from_buffer_uri(file.buffers[0].uri), file.animations

    def values(index):
        view = file.bufferViews[file.accessors[index].bufferView]
        return np.frombuffer(data, "<f4", view.byteLength // 4, view.byteOffset).reshape(
            file.accessors[index].count, -1
        )

    def to_world(vectors):
        right, down, forward = np.moveaxis(vectors * [-1, -1, 1], -1, 0)  # those of a splat file
        return np.stack([forward, -down, right], -1)

    keys = {channel.target.path: values(animation.samplers[channel.sampler].output) for channel in animation.channels}
    assert ((keys["rotation"][1:] * keys["rotation"][:-1]).sum(1) > 0).all()
    lens = file.cameras[file.nodes[animation.channels[0].target.node].camera].perspective
    axes = Rotation.from_quat(keys["rotation"]).as_matrix().swapaxes(1, 2)
    return lens, values(animation.samplers[0].input)[:, 0], to_world(keys["translation"]), to_world(axes)


def lens_rays(lens, axes, height, width):
    """As the glTF specification projects, one unit deep."""
    across, up = np.meshgrid((2 * np.arange(width) + 1) / width - 1, 1 - (2 * np.arange(height) + 1) / height)
    tangent = np.tan(lens.yfov / 2)
    return np.stack([across * tangent * lens.aspectRatio, up * tangent, -np.ones_like(up)], -1) @ axes


@pytest.mark.parametrize(("aspect", "size"), [("16:9", (180, 320)), ("0.75", (214, 160))])
def test_a_flat_shot_and_its_depth_are_what_its_gltf_camera_sees(scene, tmp_path, aspect, size):
    path = Trajectory(np.array([[0, -0.2, 0.4], [-1, 0.5, 2]]))
    options = {"fov": 100, "aspect": aspect, "look_at": "3,-0.9,2.5", "depth_pass": "exr", "width": size[1]}
    out = panoroam.render(scene, path=path, out=tmp_path / "a.mp4", frames=3, fps=24, **options)
    (frames, sides, _), (lens, times, places, axes) = decode(out), read_camera(tmp_path / "a.camera.gltf")
    assert (frames.shape, "SPHERICAL" in sides, version_1(out)) == ((3, *size, 3), False, None)
    np.testing.assert_allclose(times, [0, 1 / 24, 2 / 24], rtol=1e-6)
    np.testing.assert_allclose(places, np.linspace(*path.points, 3), atol=1e-5)
    assert np.degrees(2 * np.arctan(np.tan(lens.yfov / 2) * lens.aspectRatio)) == pytest.approx(100)
    for index, frame in enumerate(frames):
        colours, depth = truth.cast(places[index], lens_rays(lens, axes[index], *size))
        assert_shows(frame, colours)
        with av.open(str(tmp_path / f"a.depth/a.{index:05}.exr")) as file:
            error = np.abs(next(file.decode()).to_ndarray() / depth - 1)
        assert np.median(error) < 0.015
        assert np.quantile(error, 0.9) < 0.04


def test_a_camera_keeps_the_largest_object_of_a_name_in_the_middle(scene, tmp_path):
    options = "--path", "right", "--look-at", "pillar", "--fov", 12, "--width", 64, "--frames", 3
    assert run(scene, *options, "--out", tmp_path / "a.mp4").exit_code == 0
    assert wrong(decode(tmp_path / "a.mp4")[0][:, :, 24:40], truth.GREEN) == 0
    _, _, places, axes = read_camera(tmp_path / "a.camera.gltf")
    towards = truth.PILLAR.mean(0) - places
    np.testing.assert_allclose(-axes[:, 2], towards / np.linalg.norm(towards, axis=1, keepdims=True), atol=1e-5)
    assert np.abs(axes[:, 0, 1]).max() < 1e-5  # the horizon is level


def test_trimesh_finds_the_camera_where_a_splat_file_would_put_it(scene, tmp_path):
    path = Trajectory(np.array([[3, -2, 1], [4, -2, 1]]))  # from the file's (1, 2, 3), along its z
    panoroam.render(scene, path=path, out=tmp_path / "a.mp4", view="flat", width=64, frames=1)
    expected = [[-1, 0, 0, -1], [0, 1, 0, -2], [0, 0, -1, 3], [0, 0, 0, 1]]
    np.testing.assert_allclose(trimesh.load_scene(tmp_path / "a.camera.gltf").camera_transform, expected, atol=1e-6)


def test_a_camera_looks_ahead_round_a_loop(scene, tmp_path, caplog):
    panoroam.render(scene, path="loop", length=5, out=tmp_path / "a.mp4", view="flat", width=64, frames=24)
    _, _, places, axes = read_camera(tmp_path / "a.camera.gltf")
    assert int(re.search(r"up to (\d+) degrees", caplog.text)[1]) == pytest.approx(360 * 30 / 24, abs=3)
    chords = np.roll(places, -1, 0) - np.roll(places, 1, 0)
    np.testing.assert_allclose(-axes[:, 2], chords / np.linalg.norm(chords, axis=1, keepdims=True), atol=0.01)


def test_corners_shake_and_pauses_do_not_jerk_the_camera():
    def sharpest(yaws):
        return np.degrees(np.abs(np.angle(np.exp(1j * np.diff(yaws)))).max())

    line = np.linspace(0, 3, 60)[:, None]
    corner = np.vstack([line * [1, 0, 0], np.tile([3, 0, 0], (30, 1)), line * [0, 0, 1] + [3, 0, 0]])
    shaky = Trajectory(corner + np.random.default_rng(0).normal(0, 0.005, corner.shape), timing="frames")
    yaws = yaws_ahead(shaky, 150)
    assert sharpest(yaws) < 5
    np.testing.assert_allclose(np.degrees(yaws[[0, 30, 120, -1]]), [0, 0, 90, 90], atol=3)
    there_and_back = yaws_ahead(Trajectory(np.array([[0, 0, 0], [3, 0, 0]]), closed=True), 120)
    assert sharpest(np.tile(there_and_back, 2)) < 9  # also where it loops
    np.testing.assert_allclose(np.cos(there_and_back[[30, 90]]), [1, -1], atol=0.01)
    assert np.cos(yaws_ahead(shape("backward", 2), 9)).max() < -0.999
    for points in np.zeros((2, 3)), np.array([[0, 0, 0], [0, 2, 0]]):
        assert not yaws_ahead(Trajectory(points, timing="frames"), 4).any()


def test_a_long_lens_keeps_large_splats_that_lie_beside_its_view():
    wall = Renderer(discs.splats([[2, 0, 0.4]], [1e-3, 1, 1], truth.GREEN), torch.device("cpu"))
    assert wall.view(Camera(np.zeros(3), look(0), 32, 0.1, 18))[..., 3].min() > 0.75


def test_a_camera_that_is_not_square_finds_its_own_rays():
    camera = Camera(np.zeros(3), look(0.3, 0.2), 4, 0.8, 10)
    index, places = camera.find(camera.rays().reshape(-1, 3))
    assert len(index) == 40
    np.testing.assert_allclose(places[[0, -1]], [[-0.75, -0.9], [0.75, 0.9]], atol=1e-5)


def seen_by_eye(point, offset):
    """Longitude and latitude: turn the head until the eye, `offset` to its right, faces the point."""

    def from_eye(turn):
        return point - offset * np.array([-np.sin(turn), 0, np.cos(turn)])

    start = np.arctan2(point[2], point[0])
    turn = brentq(lambda turn: from_eye(turn) @ [-np.sin(turn), 0, np.cos(turn)], start - 1, start + 1)
    return turn, np.arcsin(from_eye(turn)[1] / np.linalg.norm(from_eye(turn)))


def test_stereo_is_right_in_every_direction(tmp_path):
    turns, heights = np.radians(np.arange(-180, 180, 15)), np.resize([0, 0.7, -0.4, -0.9, 0.3], 24)
    rays = np.stack([np.cos(turns) * np.cos(heights), np.sin(heights), np.sin(turns) * np.cos(heights)], 1)
    points, head = rays * np.resize([0.5, 1, 4, 0.7, 0.8, 300, 2], 24)[:, None], np.array([1, 0.5, -2])
    write_ply(discs.splats(points + head, 0.008 * np.linalg.norm(points, axis=1)[:, None], 255), tmp_path / "a.ply")
    path = Trajectory(np.array([head, head + 1]))
    out = panoroam.render(tmp_path / "a.ply", path=path, out=tmp_path / "a.mp4", view="stereo", width=1024, frames=1)
    ((frame,), sides, _), window = decode(out), np.arange(-12, 13)
    assert int.from_bytes(sides["STEREO3D"][:4], "little") == 2  # FFmpeg's code for top and bottom
    assert ("SPHERICAL" in sides, version_1(out)["StereoMode"]) == (True, "top-bottom")
    for eye, offset in zip(np.split(frame[..., 1].astype(float), 2), (-0.032, 0.032), strict=True):
        for point in points:
            longitude, latitude = seen_by_eye(point, offset)
            place = np.array([256 - latitude * 512 / np.pi, 512 + longitude * 512 / np.pi]) - 0.5
            rows, columns = np.rint(place).astype(int)[:, None] + window
            light = (eye[rows][:, columns % 1024] - 16).clip(min=0)
            found = np.average(rows, weights=light.sum(1)), np.average(columns, weights=light.sum(0))
            np.testing.assert_allclose(found, place, atol=0.25)  # at half a metre, the eyes differ by 21


def test_stereo_frames_show_the_room_to_both_eyes_with_no_hole_at_the_poles(scene, tmp_path):
    options = "--eye-distance", 0.3, "--width", 512, "--frames", 1, "--depth-pass", "png"
    assert run(scene, "--path", "left", *options, "--out", tmp_path / "a.png").exit_code == 0
    assert {file.name for file in tmp_path.iterdir()} == {"a.frames", "a.depth"}
    colours, depths = (
        np.split(np.array(Image.open(tmp_path / f"a.{kind}/a.00000.png")), 2) for kind in ("frames", "depth")
    )
    right = np.cross(truth.rays(256), [0, 1, 0])
    for picture, depth, offset in zip(colours, depths, (-0.15, 0.15), strict=True):
        assert wrong(picture[:8], truth.CEILING) == wrong(picture[-8:], truth.FLOOR) == 0
        for column in range(4, 512, 24):  # each has its own eye
            eye = offset * right[128, column] / np.linalg.norm(right[128, column])
            expected, metres = truth.cast(eye, truth.rays(256)[48:-48, column, None])
            assert wrong(picture[48:-48, column], expected[:, 0]) < 0.1
            assert np.median(np.abs(depth[48:-48, column] / 1000 / metres[:, 0] - 1)) < 0.03


def test_h265_frames_and_depth_of_a_360_walk_from_an_spz(tmp_path):
    write_spz(discs.room(0.05), tmp_path / "a.spz")
    options = "--path", "right", "--length", 1, "--width", 256, "--frames", 2, "--codec", "h265", "--depth-pass", "png"
    assert run(tmp_path / "a.spz", *options, "--png", "--out", tmp_path / "a.mp4").exit_code == 0
    frames, sides, codec = decode(tmp_path / "a.mp4")
    assert (len(frames), codec, "SPHERICAL" in sides) == (2, ("hevc", "hvc1"), True)
    assert version_1(tmp_path / "a.mp4")["ProjectionType"] == "equirectangular"
    assert "StereoMode" not in version_1(tmp_path / "a.mp4")
    for index, frame in enumerate(frames):
        colours, metres = truth.cast(np.array([0, 0, index]), truth.rays(128))
        picture = tmp_path / f"a.frames/a.0000{index}.png"
        assert_shows(frame, colours)
        assert_shows(np.array(Image.open(picture)), colours)
        assert np.abs(frame[60:68, 186:198].astype(int) - truth.RIGHT).max() <= 4  # a wrong matrix is 10 or more out
        assert gpano(picture)["FullPanoWidthPixels"] == "256"
        millimetres = cv2.imread(str(tmp_path / f"a.depth/a.0000{index}.png"), cv2.IMREAD_UNCHANGED)
        assert np.median(np.abs(millimetres / 1000 / metres - 1)) < 0.02


def test_splats_in_other_axes_are_filmed_upright(scene, tmp_path):
    turned = panoroam.export(scene, axes="rub", out=tmp_path / "rub.ply")
    options = "--path", "right", "--width", 256, "--frames", 1, "--input-axes", "rub"
    assert run(turned, *options, "--out", tmp_path / "a.png").exit_code == 0
    assert_shows(np.array(Image.open(tmp_path / "a.frames/a.00000.png")), truth.cast(np.zeros(3), truth.rays(128))[0])
    with pytest.raises(InputError, match="axes"):
        panoroam.render(turned, path="right", input_axes="up", out=tmp_path / "b.png")


def test_h265_is_the_default_above_4k(tmp_path, caplog):
    sizes = (2048, 4096), (3840, 2160), (2880, 2880), (2050, 4100), (4096, 4096), (4096, 8192)
    with caplog.at_level(logging.WARNING):
        assert [choose_codec("auto", *size) for size in sizes] == ["h264"] * 3 + ["h265"] * 3
        assert not caplog.text
        assert choose_codec("h264", 4096, 8192) == "h264"
        assert "headsets" in caplog.text
    for width, name in (4096, "h264"), (4104, "hevc"):
        write_video([np.zeros((64, width, 3), np.uint8)], tmp_path / "a.mp4", 30)
        assert decode(tmp_path / "a.mp4")[2][0] == name


@pytest.mark.parametrize("count", [1, 2, 3, 40])
def test_h265_of_any_length_is_read_back_in_order(tmp_path, count):
    frames = np.array([np.full((64, 128, 3), (230, 40 + 5 * index, 30), np.uint8) for index in range(count)])
    write_video(frames, tmp_path / "a.mp4", 25, codec="h265")
    video = read_video(tmp_path / "a.mp4")
    assert (video.count, video.fps) == (count, 25)
    assert np.abs(np.array(list(video.frames()), int) - frames).mean() < 2.5


@pytest.mark.parametrize("suffix", [".jpg", ".JPEG", ".png", ".webp"])
def test_a_saved_panorama_has_tags_for_its_own_size(tmp_path, suffix):
    image, path = truth.cast(np.zeros(3), truth.rays(96))[0], tmp_path / f"a{suffix}"
    write_panorama(image, path)
    assert_shows(np.array(Image.open(path)), image)
    tags = gpano(path)
    assert (tags["ProjectionType"], tags["UsePanoramaViewer"]) == ("equirectangular", "True")
    names = "FullPanoWidth", "FullPanoHeight", "CroppedAreaImageWidth", "CroppedAreaImageHeight", "CroppedAreaLeft"
    assert [int(tags[f"{name}Pixels"]) for name in (*names, "CroppedAreaTop")] == [192, 96, 192, 96, 0, 0]
    with pytest.raises(InputError, match="not 2:1"):
        write_panorama(image[:, :100], path)


def test_frames_are_replaced_only_with_force_and_leave_no_tail(scene, tmp_path):
    options, folder = {"path": "left", "out": tmp_path / "a[1].png", "width": 64}, tmp_path / "a[1].frames"
    assert panoroam.render(scene, frames=3, **options) == folder
    (folder / "a[1].00000.png").rename(folder / "mine.00000.png")
    with pytest.raises(InputError, match="already exists"):
        panoroam.render(scene, frames=1, **options)
    panoroam.render(scene, frames=1, force=True, **options)
    assert {file.name for file in folder.iterdir()} == {"a[1].00000.png", "mine.00000.png"}


def test_cancelling_leaves_no_pass_behind(scene, tmp_path):
    def cancel(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    options = {"view": "flat", "png": True, "depth_pass": "exr", "width": 64, "progress": cancel}
    with pytest.raises(KeyboardInterrupt):
        panoroam.render(scene, path="loop", out=tmp_path / "a.mp4", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fov 180", "out of range"),
        ("--fov nan", "out of range"),
        ("--aspect 16:0", "not a shape"),
        ("--aspect wide", "not a shape"),
        ("--aspect 9:16 --width 8192", "14564 high"),
        ("--view flat --width 65", "multiple of 2"),
        ("--view stereo --width 66", "multiple of 4"),
        ("--view 360 --fov 60", "belongs to the flat view"),
        ("--fov 60 --eye-distance 0.1", "belongs to the stereo view"),
        ("--look-at ghost", "one of: Pillar"),
        ("--look-at 1,2", "X,Y,Z"),
        ("--look-at 1,nan,2", "X,Y,Z"),
        ("--look-at sofa --graph absent.json", "no such file"),
        ("--look-at 2,0,0", "is taken at that very place"),
    ],
)
def test_a_bad_shot_is_refused_and_writes_nothing(scene, tmp_path, options, message):
    result = run(scene, "--path", "forward", *options.split(), "--out", tmp_path / "a.mp4")
    assert (result.exit_code, message in result.output, list(tmp_path.iterdir())) == (2, True, []), result.output
