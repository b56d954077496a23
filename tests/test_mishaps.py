"""Folders from other people, failures late in a run, and pictures that only look like something else."""

import io
import json
import shutil

import cv2
import numpy as np
import OpenEXR
import pytest
import torch
from pictures import IMAGE, load, save
from PIL import ImageCms, TiffImagePlugin

import panoroam
from panoroam.core.base import drafts, models
from panoroam.core.base.errors import InputError, require_finite
from panoroam.core.base.files import atomic
from panoroam.core.graph.describers import ServerDescriber
from panoroam.core.jobs.resume import resuming
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video


@pytest.mark.parametrize("name", ["../mine/a.txt", "link/a.txt", "{}/mine/a.txt"])
def test_a_plan_that_came_with_a_folder_takes_nothing_outside_it(tmp_path, name):
    (theirs := tmp_path / "theirs").mkdir()
    (mine := tmp_path / "mine").mkdir()
    (theirs / "link").symlink_to(mine)
    (file := mine / "a.txt").write_text("mine")
    (theirs / ".panoroam-1.plan").write_text(json.dumps([name.format(tmp_path)]))
    (theirs / ".panoroam-1.swap").write_text(json.dumps([[4, file.stat().st_mtime_ns]]))
    drafts.recover(theirs)
    assert file.read_text() == "mine"
    assert [file.name for file in theirs.iterdir()] == ["link"]


def test_a_kill_between_two_folders_is_undone_in_both(tmp_path, monkeypatch):
    def rename(source, target, _):
        if target == files[2]:
            raise KeyboardInterrupt
        source.replace(target)

    files = [tmp_path / name for name in ("a/1", "b/2", "b/3")]
    with atomic(*files) as old:
        [draft.write_text("old") for draft in old]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(drafts, "_rename", rename)
        patch.setattr(drafts.Drafts, "_clear", lambda _: None)
        with atomic(*files) as new:
            [draft.write_text("new") for draft in new]
    assert files[1].read_text() == "new"
    drafts.recover(tmp_path / "a")
    assert {file: file.read_text() for file in tmp_path.glob("*/*")} == dict.fromkeys(files, "old")


def test_clearing_a_copy_leaves_the_run_that_was_copied_alone(tmp_path):
    with atomic(tmp_path / "run/a/1", tmp_path / "run/b/2") as new:
        [draft.write_text("new") for draft in new]
        shutil.copytree(tmp_path / "run", tmp_path / "copy")
        drafts.recover(tmp_path / "copy/a")
    assert (tmp_path / "run/b/2").read_text() == "new"
    assert not list(tmp_path.glob("copy/*/*"))


def server_fails():
    class Down(ServerDescriber):
        def _post(self, body):
            raise ConnectionRefusedError

    Down("", "model", "")(IMAGE, "What is here?")


def card_is_full():
    with models.loading("upscaler", "a model"):
        raise RuntimeError("CUDA out of memory")


def download_breaks():
    with models.fetching("upscaler", "Try again"):
        raise ConnectionResetError


@pytest.mark.parametrize(
    "fail", [server_fails, card_is_full, download_breaks, lambda: require_finite(torch.tensor(np.nan), "It")]
)
def test_a_failing_server_or_model_loses_no_stage(tmp_path, fail):
    with pytest.raises(InputError), resuming(tmp_path, torch.device("cpu")) as stage:  # noqa: PT012
        stage.kept("explore", lambda: "hours of work")
        fail()
    with resuming(tmp_path, torch.device("cpu")) as stage:
        assert stage.kept("explore", lambda: "done again") == "hours of work"


def test_force_does_not_replace_the_photo(tmp_path):
    photo = save(tmp_path / "panorama.png", IMAGE[:, :128])
    with pytest.raises(InputError, match="would be replaced"):
        panoroam.scene(photo=photo, out=tmp_path, force=True)


@pytest.mark.parametrize("kind", ["checks", "grid", "ramp"])
def test_a_test_chart_is_a_panorama(tmp_path, kind):
    y, x = np.mgrid[:512, :1024]
    charts = {"checks": (y // 64 + x // 64) % 2 * 200, "grid": ((y % 32 < 2) | (x % 32 < 2)) * 200, "ramp": x // 4}
    chart = np.uint8(np.dstack([charts[kind]] * 3))
    assert (load(save(tmp_path / "chart.png", chart)).panorama.image == chart).all()
    if kind != "ramp":
        write_video([chart], tmp_path / "chart.mp4", 30, lossless=True, view="flat")
        assert read_video(tmp_path / "chart.mp4").height == 512


def colours():
    light = np.full((32, 64, 3), 0.18, np.float32)
    light[16, :3] = 0.18 * np.eye(3)
    return light


def assert_pure(file, levels=2):
    image = load(file).panorama.image
    np.testing.assert_allclose(image[16, :4], [*118 * np.eye(3), [118] * 3], atol=levels)  # in sRGB 0.18 is 118


@pytest.mark.parametrize(
    ("primaries", "from_srgb"),
    [
        (  # ACES2065-1, with the matrix of the ACES configuration for OpenColorIO
            (0.7347, 0.2653, 0, 1, 0.0001, -0.077, 0.32168, 0.33767),
            [[0.439633, 0.382989, 0.177378], [0.089776, 0.813439, 0.096784], [0.017541, 0.111547, 0.870912]],
        ),
        (  # BT.2020, with that of BT.2087
            (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, 0.3127, 0.329),
            [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]],
        ),
        ((0,) * 8, np.eye(3)),
    ],
)
def test_an_exr_or_hdr_is_brought_from_its_own_primaries(tmp_path, primaries, from_srgb):
    header, light = {"chromaticities": tuple(map(float, primaries))}, colours() @ np.float32(from_srgb).T
    OpenEXR.File(header, {"RGB": light}).write(str(tmp_path / "p.exr"))
    assert_pure(tmp_path / "p.exr")
    lines = f"\n\tPRIMARIES=0.6 0.3 0.1 0.1 0.2 0.6 0.3 0.3\nPRIMARIES= {' '.join(map(str, primaries))}\nFORMAT"
    radiance = cv2.imencode(".hdr", light[..., ::-1])[1].tobytes().replace(b"\nFORMAT", lines.encode())
    (tmp_path / "p.hdr").write_bytes(radiance)
    assert_pure(tmp_path / "p.hdr", 4)  # its three channels share one exponent


def test_a_radiance_file_in_xyz_is_named(tmp_path):
    (tmp_path / "p.hdr").write_bytes(cv2.imencode(".hdr", colours())[1].tobytes().replace(b"rle_rgbe", b"rle_xyze"))
    with pytest.raises(InputError, match="holds XYZ"):
        load(tmp_path / "p.hdr")


def test_a_float_tiff_is_brought_from_its_profiles_primaries(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    pixels, tags = colours()[..., ::-1].astype("<f").tobytes(), TiffImagePlugin.ImageFileDirectory_v2()
    sizes = {256: 64, 257: 32, 258: (32,) * 3, 277: 3, 278: 32, 279: len(pixels)}
    tags.update(sizes | {259: 1, 262: 2, 273: 0, 339: (3,) * 3, 34675: swapped})
    tags.save(head := io.BytesIO())
    (tmp_path / "p.tif").write_bytes(head.getvalue() + pixels)
    assert_pure(tmp_path / "p.tif")


def test_a_video_in_place_of_a_panorama_is_called_one(tmp_path):
    write_video([np.zeros((32, 64, 3), np.uint8)], tmp_path / "walk.MP4", 30)
    with pytest.raises(InputError, match=r"is a video.*`lift`"):
        panoroam.scene(tmp_path / "walk.MP4", depth="ground", out=tmp_path / "out")
