"""A full disk, a locked file, Ctrl-C and a kill: earlier results stay whole, and the same command goes on."""

import errno
import json
import logging
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.base import archive, drafts
from panoroam.core.base.files import atomic, reading, reserved
from panoroam.core.depth.depth import Depth
from panoroam.core.jobs.resume import UNFINISHED
from panoroam.core.jobs.scene import _model_versions
from panoroam.core.jobs.shelf import Shelf
from panoroam.core.rooms.generate import generate_room
from panoroam.core.splat.formats import read_splats
from panoroam.core.video.files import write_video

import truth

QUICK = {"steps": 3, "stops": 2, "device": "cpu"}
OLD, NEW = {"a": b"old a", "c": b"old c", "stale": b"old"}, {"a": b"new a", "b": b"new b", "c": b"new c"}
WRITER = """
import os, sys
from pathlib import Path
from panoroam.core.base.files import atomic
left = int(sys.argv[1])
def count_down(event, _):
    global left
    if event in ("open", "os.rename", "os.remove") and (left := left - 1) == 0:
        os._exit(9)  # like a kill, it runs no clean-up
sys.addaudithook(count_down)
with atomic(*map(Path, "abc"), obsolete=[Path("stale")]) as drafts:
    for draft, name in zip(drafts, "abc"):
        draft.write_text(f"new {name}")
"""


def contents(folder, pattern="*"):
    return {file.name: file.read_bytes() for file in folder.glob(pattern) if file.is_file()}


def result(folder):
    """Less the times that it took."""
    files = contents(folder)
    return files | {"report.json": json.loads(files["report.json"]) | {"stages": None}}


def resumed(report):
    return [name for name, cost in report["stages"].items() if cost.get("resumed")]


def stop_at(wanted, error=KeyboardInterrupt):
    def progress(stage, done, total):
        if stage == wanted:
            raise error

    return progress


def interrupt(job, stage, *inputs, **options):
    with pytest.raises(KeyboardInterrupt):
        job(*inputs, progress=stop_at(stage), **options)


def command(*arguments, **options):
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    return CliRunner().invoke(app, list(map(str, [*arguments, *flags])), catch_exceptions=False)


# Files


def test_a_kill_before_any_file_operation_never_mixes_two_results(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "UNPLANNED", -1)
    ends = []
    for moment in count(1):
        (folder := tmp_path / str(moment)).mkdir()
        for name, data in OLD.items():
            (folder / name).write_bytes(data)
        if (status := subprocess.run([sys.executable, "-c", WRITER, str(moment)], cwd=folder).returncode) == 0:
            break
        shown = contents(folder, "[!.]*").items()
        assert status == 9
        assert shown <= OLD.items() or shown <= NEW.items()
        drafts.recover(folder)
        ends.append((len(shown), [OLD, NEW].index(contents(folder))))
    assert contents(folder) == NEW
    assert {(0, 0), (1, 0), (2, 0), (3, 0), (3, 1)} == set(ends)


class Killed(BaseException):
    pass


def kill_at_rename(patch, name):
    """Just before the file gets that name. Nothing is cleared up."""

    def replace(source, target):
        if Path(target).name == name:
            raise Killed
        os.rename(source, target)  # noqa: PTH104

    patch.setattr(Path, "replace", replace)
    patch.setattr(drafts.Drafts, "_clear", lambda _: None)


def write_new(folder):
    with atomic(*(folder / name for name in NEW)) as files:
        for file, data in zip(files, NEW.values(), strict=True):
            file.write_bytes(data)


def test_recovery_spares_what_the_user_has_written_since_and_serves_readers(tmp_path):
    (tmp_path / "c").write_bytes(b"old c")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        kill_at_rename(patch, "c")
        write_new(tmp_path)
    (tmp_path / "a").write_bytes(b"my own text")
    with reading(tmp_path / "c", "a file"):
        assert contents(tmp_path) == {"a": b"my own text", "c": b"old c"}


def test_the_drafts_of_a_living_writer_are_left_alone(tmp_path):
    with atomic(tmp_path / "a") as (draft,):
        draft.write_bytes(b"a")
        drafts.recover(tmp_path)
    assert contents(tmp_path) == {"a": b"a"}


def test_a_claim_holds_against_other_processes_until_its_own_is_killed(tmp_path):
    holder = "from panoroam.core.base.files import *\nwith reserved(Path('a'), force=False): input('held\\n')"
    with subprocess.Popen([sys.executable, "-c", holder], cwd=tmp_path, stdin=-1, stdout=-1) as first:
        first.stdout.readline()
        with pytest.raises(panoroam.InputError, match="another run"), reserved(tmp_path / "a", force=True):
            pass
        with reserved(tmp_path / "b", force=False):  # as a video beside a scene
            first.kill()
    with reserved(tmp_path / "a", force=False):
        pass
    assert not list(tmp_path.iterdir())


def test_a_file_never_replaces_a_folder(tmp_path):
    (tmp_path / "b/mine").mkdir(parents=True)
    with pytest.raises((IsADirectoryError, panoroam.InputError)):
        write_new(tmp_path)
    assert [file.name for file in tmp_path.rglob("*")] == ["b", "mine"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", lambda file: Image.effect_noise((256, 256), 50).save(file)),
        ("a.jpg", lambda file: Image.effect_noise((256, 256), 50).save(file)),
        ("a.npy", lambda file: np.save(file, np.zeros(10**5))),
        ("a.npz", lambda file: archive.save(np.zeros(10**5), file)),
        ("a.mp4", lambda file: write_video([truth.cast(np.zeros(3), truth.rays(64))[0]] * 3, file, 30)),
    ],
)
def test_each_library_gives_the_same_message_on_a_full_disk(tmp_path, name, write):
    with pytest.raises(panoroam.InputError, match="the disk is full"), atomic(tmp_path / "new" / name) as (draft,):  # noqa: PT012
        draft.symlink_to("/dev/full")
        write(draft)
    assert not list(tmp_path.iterdir())


def test_an_unexplained_failure_is_put_down_to_the_disk_only_if_that_is_full(tmp_path, monkeypatch):
    with pytest.raises(RuntimeError), atomic(tmp_path / "a"):
        raise RuntimeError("unexpected pos 64 vs 0")
    monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=shutil.disk_usage(tmp_path): usage._replace(free=0))  # noqa: B008
    with pytest.raises(panoroam.InputError, match="the disk is full"), atomic(tmp_path / "a"):
        raise RuntimeError("unexpected pos 64 vs 0")


# Stages


def test_an_archive_gives_back_types_and_values_and_refers_to_what_is_shared(tmp_path):
    large = Depth(np.ones((500, 1000), np.float32))
    plain = {3: (range(2, 9), None, True, float("inf"), ["list", "é"]), "scalar": np.float32(0.1)}
    archive.save([plain, Depth(large.distance, True, ("note",)), torch.arange(6)[::2]], tmp_path / "a.npz", large)
    found, depth, tensor = archive.load(tmp_path / "a.npz", other := Depth(large.distance.copy()))
    assert (found, type(found["scalar"]), tensor.tolist()) == (plain, np.float32, [0, 2, 4])
    assert (depth.distance is other.distance, depth.predicted, depth.notes) == (True, True, ("note",))
    assert (tmp_path / "a.npz").stat().st_size < 2000


@pytest.mark.parametrize("name", ["base.files:Path", "base.files:atomic", "os:system"])
def test_an_archive_makes_only_our_own_classes(tmp_path, name):
    np.savez(tmp_path / "a.npz", tree=np.frombuffer(json.dumps([name, ["dict", []]]).encode(), np.uint8))
    with pytest.raises(archive.DAMAGED):
        archive.load(tmp_path / "a.npz")


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """The options of a scene that has a note, and its result when nothing goes wrong."""
    folder, (image, distance) = tmp_path_factory.mktemp("room"), truth.cast(np.zeros(3), truth.rays(64))
    Image.fromarray(image).save(folder / "pano.png")
    np.save(folder / "depth.npy", distance)
    (folder / "graph.json").write_text('{"objects": {"sofa": {}}, "major": ["sofa"]}')
    options = {"depth": folder / "depth.npy", "graph": folder / "graph.json", **QUICK}
    assert "sofa" in "".join(panoroam.scene(folder / "pano.png", out=folder / "out", **options)["notes"])
    return folder / "pano.png", options, result(folder / "out")


def test_a_stopped_scene_resumes_to_the_same_files_and_notes(room, tmp_path, caplog):
    caplog.set_level(logging.INFO, "panoroam")
    (pano, options, unbroken), out = room, tmp_path / "out"
    interrupt(panoroam.scene, "Fitting", pano, out=out, **options | {"steps": 99})
    assert [file.name for file in out.iterdir()] == [UNFINISHED]
    with ZipFile(next(out.glob("*/explore-*"))) as stored:
        assert all(b"'|O'" not in stored.read(name)[:128] for name in stored.namelist())
    report = panoroam.scene(pano, out=out, progress=stop_at("Exploring", AssertionError), **options)
    assert resumed(report) == ["graph", "plan", "explore"]
    assert "explore stage is already done" in caplog.text
    assert result(out) == unbroken
    assert not (out / UNFINISHED).exists()


@pytest.mark.parametrize("change", ["pixel", "depth", "stops", "seed", "version", "damage"])
def test_stages_are_reused_only_if_whole_and_made_from_the_same(room, tmp_path, monkeypatch, caplog, change):
    caplog.set_level(logging.INFO, "panoroam")
    pano, depth = (Path(shutil.copy(file, tmp_path)) for file in (room[0], room[1]["depth"]))
    options = room[1] | {"depth": depth, "out": tmp_path / "out", "steps": 0}
    interrupt(panoroam.scene, "Exploring", pano, **options)
    if change == "pixel":
        (picture := Image.open(room[0])).putpixel((5, 5), (1, 2, 3))
        picture.save(pano)
    elif change == "depth":
        np.save(depth, 1.01 * np.load(depth))
    elif change == "version":
        monkeypatch.setattr("panoroam.core.jobs.report.VERSION", "99")
    elif change == "damage":  # the plan is whole, but was made from this graph
        (file,) = tmp_path.glob("out/*/graph-*")
        file.write_bytes(file.read_bytes()[:-40])
    else:
        options[change] = 1
    interrupt(panoroam.scene, "Planning", pano, **options)
    assert "already done" not in caplog.text


def test_a_model_that_is_replaced_under_its_name_counts_as_another(tmp_path):
    shelf, seen = Shelf(torch.device("cpu"), {"depth": tmp_path}), []
    for weights in b"first", None, b"trained":
        if weights:
            (tmp_path / "model.safetensors").write_bytes(weights)
        seen.append(_model_versions(["depth"], shelf))
    assert seen[0] == seen[1] != seen[2]


def test_input_that_a_late_stage_finds_bad_leaves_nothing(room, tmp_path):
    through_a_wall = panoroam.Trajectory(np.array([[0.0, 0, 0], [30, 0, 0]]))
    with pytest.raises(panoroam.InputError):
        panoroam.scene(room[0], out=tmp_path / "new/out", path=through_a_wall, **room[1])
    assert not list(tmp_path.iterdir())


def test_a_scene_killed_between_renames_is_not_refused_and_redoes_nothing(room, tmp_path):
    (pano, options, unbroken), out = room, tmp_path / "out"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        kill_at_rename(patch, "view.html")
        panoroam.scene(pano, out=out, **options)
    assert (out / "scene.ply").exists()
    assert resumed(panoroam.scene(pano, out=out, **options)) == ["graph", "plan", "explore", "fit"]
    assert result(out) == unbroken


@pytest.mark.parametrize(("fault", "words"), [("full", "the disk is full"), ("locked", "Close any program")])
def test_a_failure_to_write_keeps_the_earlier_result_and_the_work(room, tmp_path, fault, words):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def replace(source, target):  # as Windows does while a viewer has the file open
        if "view.html" in (source.name, target.name):
            raise PermissionError(errno.EACCES, "Access is denied")
        os.rename(source, target)  # noqa: PTH104

    (pano, options, unbroken), out = room, tmp_path / "out"
    out.mkdir()
    for name in unbroken:
        (out / name).write_bytes(b"earlier")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drafts, "PATIENCE", [0])
        patch.setattr(
            *(("panoroam.core.jobs.result.write_page", full) if fault == "full" else (Path, "replace", replace))
        )
        failed = command("scene", pano, "--force", out=out, **options)
    assert (failed.exit_code, failed.stderr.count("Error: ")) == (2, 1)
    assert words in failed.stderr.splitlines()[-1]
    assert contents(out) == dict.fromkeys(unbroken, b"earlier")
    assert "fit stage is already done" in command("scene", pano, "--force", out=out, **options).stderr
    assert result(out) == unbroken


def test_a_second_run_into_the_same_output_is_refused(room, tmp_path, monkeypatch):
    def rivals(stage, done, total):
        for arguments in others if stage == "Fitting" and not refused else ():
            refused.append(command(*arguments, "--force", out=tmp_path / "out"))

    (pano, options, unbroken), refused = room, []
    others = ["scene", pano], ["lift", "a.mp4"], ["grow", pano.parent / "out/scene.ply", "--path", "left"]
    monkeypatch.setattr(drafts, "UNPLANNED", -1)  # however long the first has run
    panoroam.scene(pano, out=tmp_path / "out", progress=rivals, **options)
    assert [(run.exit_code, "another run is making it" in run.stderr) for run in refused] == [(2, True)] * 3
    assert result(tmp_path / "out") == unbroken


@pytest.mark.parametrize(
    ("job", "out", "file"),
    [
        (["pano", "--prompt", "a"], "a.png", "a.png"),
        (["plan", "PANO"], "a.json", "a.json"),
        (["video", "PANO", "--path", "left"], "", "preview.mp4"),
        (["sharpen", "b.mp4", "--source", "PANO", "--depth", "ground", "--path", "b.json"], "a.mp4", "a.mp4"),
        (["render", "SPLATS", "--path", "left"], "a.png", "a.frames/a.00000.png"),
        (["export", "SPLATS"], "a.spz", "a.spz"),
    ],
)
def test_no_command_makes_a_file_that_another_is_making(room, tmp_path, job, out, file):
    given = {"PANO": room[0], "SPLATS": room[0].parent / "out/scene.ply"}
    with reserved(tmp_path / file, force=False):
        refused = command(*(given.get(word, word) for word in job), "--force", out=tmp_path / out)
    assert (refused.exit_code, "another run is making it" in refused.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("wrapped", [False, True])
def test_ctrl_c_gives_one_word(room, tmp_path, monkeypatch, wrapped):
    def pressed(*_):
        if wrapped:  # as numba does
            raise SystemError("returned a result with an exception set") from KeyboardInterrupt()
        raise KeyboardInterrupt

    monkeypatch.setattr("panoroam.core.jobs.scene.plan_path", pressed)
    stopped = command("scene", room[0], out=tmp_path, **room[1])
    assert (stopped.exit_code, stopped.stderr.splitlines()[-1]) == (130, "Stopped.")


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    folder, places = tmp_path_factory.mktemp("walk"), np.outer(np.linspace(0, 1, 11), [1.0, 0, 0.2])
    pictures = [generate_room(3).picture(place, 96).image for place in places]
    write_video(pictures, folder / "walk.mp4", 30)
    write_video([np.uint8(0.9 * picture) for picture in pictures], folder / "dim.mp4", 30)
    options = {"path": panoroam.Trajectory(places, timing="frames"), "steps": 3, "device": "cpu"}
    panoroam.lift(folder / "walk.mp4", out=folder / "out", **options)
    return folder, options


def test_a_stopped_lift_resumes_but_not_for_another_video(walk, tmp_path):
    (folder, options), video, out = walk, tmp_path / "walk.mp4", tmp_path / "out"
    shutil.copy(folder / "dim.mp4", video)
    interrupt(panoroam.lift, "Reading", video, out=out, **options)
    shutil.copy(folder / "walk.mp4", video)
    for stage in "Tracking", "Finding depth", "Exploring", "Fitting":
        interrupt(panoroam.lift, stage, video, out=out, **options)
    assert resumed(panoroam.lift(video, out=out, **options)) == ["poses", "depth", "explore"]
    assert result(out) == result(folder / "out")


@pytest.fixture
def regrow(monkeypatch):
    """`grow` with nothing to add."""
    monkeypatch.setattr("panoroam.core.jobs.grow.grow_along", lambda splats, *_: splats)
    monkeypatch.setattr("panoroam.core.jobs.result.preview", lambda *_: np.zeros((8, 8, 3), np.uint8))
    return lambda splats, out, **options: panoroam.grow(splats, path="left", out=out, force=True, **options)


@pytest.mark.parametrize("history", ["as written", "older release", "grown in place", "edited", "not its own"])
@pytest.mark.parametrize("extra", ["graph.json", "depth.npy"])
def test_force_removes_what_the_earlier_result_alone_had(room, walk, regrow, tmp_path, extra, history):
    folders = {"graph.json": room[0].parent / "out", "depth.npy": walk[0] / "out"}
    earlier = folders.pop(extra)
    out = Path(shutil.copytree(folders.popitem()[1] if history == "not its own" else earlier, tmp_path / "out"))
    if history == "older release":
        del (report := json.loads((out / "report.json").read_text()))["extras"]
        (out / "report.json").write_text(json.dumps(report))
    elif history == "grown in place":
        regrow(out / "scene.ply", out)
        assert (out / extra).read_bytes() == (earlier / extra).read_bytes()
    elif history != "as written":
        (out / extra).write_bytes(b"mine")
    regrow(shutil.copy(earlier / "scene.ply", tmp_path), out)
    left = {name: data for name, data in contents(out).items() if name in ("graph.json", "depth.npy")}
    expected = {"edited": b"mine", "not its own": b"mine", "older release": (earlier / extra).read_bytes()}
    assert left == ({extra: expected[history]} if history in expected else {})


def test_a_scene_over_a_lift_removes_its_depth_unless_it_reads_it(room, walk, regrow, tmp_path, monkeypatch):
    splats = read_splats(walk[0] / "out/scene.ply")
    monkeypatch.setattr("panoroam.core.jobs.scene._explore", lambda surface, *_: (surface, {}))
    monkeypatch.setattr("panoroam.core.jobs.scene.fit_surface", lambda *_: splats)
    for name, depth in ("other", room[1]["depth"]), ("same", tmp_path / "same/depth.npy"):
        shutil.copytree(walk[0] / "out", out := tmp_path / name)
        panoroam.scene(room[0], out=out, force=True, **room[1] | {"depth": depth, "planner": "ring"})
        assert (out / "depth.npy").exists() == (name == "same")


def test_grow_reads_other_axes(room, regrow, tmp_path):
    turned = panoroam.export(own := room[0].parent / "out/scene.ply", out=tmp_path / "a.ply", axes="rub")
    assert command("grow", turned, "--input-axes", "rub", path="left", out=tmp_path / "out").exit_code == 0
    np.testing.assert_allclose(read_splats(tmp_path / "out/scene.ply").means, read_splats(own).means, atol=1e-5)


@pytest.mark.parametrize(
    ("filmed", "stage"), [(True, "Comparing"), pytest.param(False, "Exploring", marks=pytest.mark.accept)]
)
def test_a_stopped_grow_resumes(walk, tmp_path, filmed, stage):
    folder, options = walk
    options = options | ({"video": folder / "dim.mp4"} if filmed else {"steps": None})
    panoroam.grow(folder / "out/scene.ply", out=tmp_path / "whole/out", **options)
    interrupt(panoroam.grow, stage, folder / "out/scene.ply", out=tmp_path / "out", **options)
    assert "surface" in resumed(panoroam.grow(folder / "out/scene.ply", out=tmp_path / "out", **options))
    assert result(tmp_path / "out") == result(tmp_path / "whole/out")
