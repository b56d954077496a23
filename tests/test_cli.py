import json
import os
import struct
import subprocess
import sys
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app

import truth

QUICK = "--steps", 12, "--stops", 3


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def built(box_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("cli") / "сцена [1]"
    assert run("scene", box_files[0], "--depth", box_files[1], "--out", out, *QUICK).exit_code == 0
    return out


@pytest.fixture(scope="module")
def video(built):
    out = built.parent / "walk.mp4"
    options = "--path", "right", "--length", 1, "--width", 256, "--frames", 5, "--fps", 12
    assert run("render", built / "scene.ply", *options, "--out", out).exit_code == 0
    return out


def test_scene_writes_its_files(built):
    assert {file.name for file in built.iterdir()} == {
        "scene.ply",
        "path.json",
        "graph.json",
        "preview.jpg",
        "view.html",
        "report.json",
    }
    truth.assert_file_shows_the_room(built / "scene.ply")
    report = json.loads((built / "report.json").read_text())
    assert report["settings"]["fit"]["steps"] == 12
    assert report["backend"]["compositor"] in ("numba", "triton", "gsplat")
    assert report["stages"]["fit"]["seconds"] > 0 < report["stages"]["fit"]["peak_ram_gb"]


def test_the_video_shows_the_walk_in_true_colour(video):
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(stream)]
        assert (stream.codec_context.name, stream.average_rate, len(frames)) == ("h264", 12, 5)
    for frame, z in ((frames[0], 0), (frames[-1], 1)):
        error = np.abs(frame.astype(int) - truth.cast(np.array([0, 0, z]), truth.rays(128))[0]).max(-1)
        assert np.median(error) <= 4
        assert np.mean(error[:75] > 60) < 0.06


def test_the_video_has_both_spherical_tags(video):
    with av.open(str(video)) as container:
        assert "SPHERICAL" in [kind.name for kind in next(container.decode(video=0)).side_data]
    data = video.read_bytes()
    assert (
        data.index(b"avcC", data.rindex(b"moov")) < data.rindex(b"st3d") < data.rindex(b"sv3d") < data.rindex(b"equi")
    )
    start = data.index(b"uuid" + bytes.fromhex("ffcc8263f8554a938814587a02521fdd")) - 4
    root = ElementTree.fromstring(data[start + 24 : start + struct.unpack_from(">I", data, start)[0]])
    assert root.find("{http://ns.google.com/videos/1.0/spherical/}ProjectionType").text == "equirectangular"


def test_plan_writes_the_ring_that_scene_walks_and_scene_takes_it_back(box_files, built, tmp_path):
    inputs = box_files[0], "--depth", box_files[1]
    assert run("plan", *inputs, "--out", tmp_path / "path.json").exit_code == 0
    assert (tmp_path / "path.json").read_text() == (built / "path.json").read_text()
    assert run("scene", *inputs, "--path", tmp_path / "path.json", "--out", tmp_path, *QUICK).exit_code == 0
    assert (tmp_path / "scene.ply").read_bytes() == (built / "scene.ply").read_bytes()


def test_the_paper_preset_runs_on_ground_depth(box_files, tmp_path):
    report = panoroam.scene(box_files[0], depth="ground", preset="paper", steps=3, out=tmp_path)
    assert report["settings"]["explore"]["stops"] == 24
    assert report["splats"] >= 128 * 256


def test_python_takes_back_the_trajectory_that_plan_returns(box_files, tmp_path):
    ring = panoroam.plan(box_files[0], depth="ground", reach=0.1, out=tmp_path / "ring.json")
    panoroam.scene(box_files[0], depth="ground", path=ring, steps=0, stops=1, out=tmp_path)
    assert json.loads((tmp_path / "path.json").read_text())["points"] == ring.points.tolist()
    assert panoroam.render(tmp_path / "scene.ply", path=ring, width=64, frames=2, out=tmp_path / "a.mp4").exists()


def test_plan_does_not_write_over_a_picture(box_files):
    assert run("plan", box_files[0], "--depth", "ground", "--out", box_files[0], "--force").exit_code == 2


def test_any_file_name_can_be_reported_to_a_narrow_console(built):
    command = [sys.executable, "-m", "panoroam", "export", built / "scene.ply", "--out", built.parent / "копия.ply"]
    assert subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True).returncode == 0


def test_a_result_is_overwritten_only_with_force(built, tmp_path):
    (tmp_path / "a.ply").write_text("mine")
    refused = run("export", built / "scene.ply", "--out", tmp_path / "a.ply")
    assert (refused.exit_code, (tmp_path / "a.ply").read_text()) == (2, "mine")
    assert "--force" in refused.output
    assert run("export", built / "scene.ply", "--out", tmp_path / "a.ply", "--force").exit_code == 0
    truth.assert_file_shows_the_room(tmp_path / "a.ply")


def test_cancelling_leaves_nothing(built, tmp_path):
    def cancel(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        panoroam.render(built / "scene.ply", path="loop", width=64, out=tmp_path / "new/a.mp4", progress=cancel)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def bad(box_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = Image.open(box_files[0])
    for suffix in ("png", "jpg", "webp"):
        picture.save(f"good.{suffix}")
        data = (tmp_path / f"good.{suffix}").read_bytes()
        (tmp_path / f"cut.{suffix}").write_bytes(data[: len(data) * 2 // 3])
    picture.resize((1011, 500)).save("wide.png")
    picture.resize((1009, 500)).save("nearly.png")
    np.save("blank.npy", np.tile([0, np.nan, np.inf, 0], (64, 32)))
    (tmp_path / "cut.npy").write_bytes(box_files[1].read_bytes()[:5000])
    (tmp_path / "empty.png").touch()


@pytest.mark.usefixtures("bad")
@pytest.mark.parametrize(
    ("arguments", "subject", "cause"),
    [
        ("absent.png --depth ground", "absent.png", "no such file"),
        ("cut.png --depth ground", "cut.png", "cut short"),
        ("cut.jpg --depth ground", "cut.jpg", "cut short"),
        ("cut.webp --depth ground", "cut.webp", "cut short"),
        ("empty.png --depth ground", "empty.png", "cannot be read"),
        ("wide.png --depth ground", "wide.png", "not 2:1"),
        ("good.png --depth blank.npy", "blank.npy", "no valid depth"),
        ("good.png --depth cut.npy", "cut.npy", "cut short"),
        ("good.png --depth ground --path absent.json", "absent.json", "no such file"),
        ("good.png --depth ground --camera-height nan", "camera height", "out of range"),
        ("good.png --depth ground --device abacus", "device", "abacus"),
    ],
)
def test_bad_input_gets_one_message_status_2_and_no_output(tmp_path, arguments, subject, cause):
    result = run("scene", *arguments.split(), "--out", "out")
    assert result.exit_code == 2
    assert result.output.startswith(f"Error: {subject}: ")
    assert result.output.count("\n") == 1
    assert cause in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("bad")
def test_a_picture_within_one_percent_of_2_to_1_takes_depth_of_another_size(box_files, tmp_path):
    assert (
        run("scene", "nearly.png", "--depth", box_files[1], "--out", "out", "--steps", 0, "--stops", 1).exit_code == 0
    )
    truth.assert_file_shows_the_room(tmp_path / "out/scene.ply")


def test_doctor_names_the_compositor_in_use():
    result = run("doctor", "--device", "cpu")
    assert result.exit_code == 0
    assert "numba compositor    in use" in result.output


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "panoroam", "--help"]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "numba"}
