"""`scene`, `video` and `lift` are each killed at 20 seeded moments, and started again after each.

A moment is a report of progress or a file operation of an unbroken run; after a report, a random pause follows.
"""

import json
import multiprocessing
import os
import re
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import panoroam
from panoroam.core.base.drafts import recover
from panoroam.core.base.models import MODELS
from panoroam.core.rooms.generate import generate_room
from panoroam.core.video.files import write_video

import golden
import random_models

pytestmark = [pytest.mark.accept, pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")]
KILLS, WRITING, PAUSE = 20, 5, 0.03  # of which at least so many in the last file operations; seconds at most
LOADED = ["panoroam.core.jobs.scene", "panoroam.core.jobs.lift", "panoroam.core.jobs.video", "random_models"]


def attempt(job, options, log, deadly, pause):
    """In its own process. It logs each moment, and dies at the first that is `deadly`."""
    lines, passed = log.open("w", buffering=1), []

    def moment(name, wait):
        print(name, file=lines)
        passed.append(name)
        if name in deadly:
            timer = threading.Timer(wait, os.kill, (os.getpid(), signal.SIGKILL))
            timer.start()
            timer.join(None if wait == 0 else 0)

    def audit(event, arguments):
        if event in ("os.rename", "os.remove") and str(options["out"]) in str(arguments[0]):
            names = " ".join(Path(path).name for path in arguments[: 1 + (event == "os.rename")])
            last_step = names.endswith(".swap") and passed and "~" not in passed[-1]  # and not that of a recovery
            if event == "os.rename" or last_step:
                moment("File: " + re.sub(r"\.panoroam-\w+|-\w+(?=\.npz)", "", names), 0)

    sys.addaudithook(audit)
    progress = lambda stage, done, total: moment(f"{stage}: {done} of {total}", pause)  # noqa: E731
    getattr(panoroam, job)(**options, device="cpu", progress=progress)


def run(job, options, out, deadly=(), pause=0.0):
    (context := multiprocessing.get_context("forkserver")).set_forkserver_preload(LOADED)
    out.parent.mkdir(exist_ok=True)
    arguments = job, options | {"out": out}, (log := out.with_name("log")), set(deadly), pause
    (process := context.Process(target=attempt, args=arguments)).start()
    process.join()
    assert process.exitcode == (-signal.SIGKILL if deadly else 0)
    return list(dict.fromkeys(log.read_text().splitlines()))


def shown(folder):
    files = {file.name: file.read_bytes() for file in folder.glob("[!.]*") if file.is_file()}
    for name in (name for name in files if name.endswith("report.json") and files[name] != b"earlier"):
        files[name] = json.dumps(json.loads(files[name]) | {"stages": None})
    return files


def choose(moments, first_result, rng):
    """One of every stage, some of the final writing, and the rest from anywhere."""
    kinds = np.array([moment.partition(":")[0] for moment in moments])
    chosen = {rng.choice(np.flatnonzero(kinds == kind)) for kind in np.unique(kinds)}
    chosen |= set(rng.choice(np.arange(first_result, len(moments)), WRITING, replace=False))
    others = rng.permutation([index for index in range(len(moments)) if index not in chosen])
    return sorted([*chosen, *others[: KILLS - len(chosen)]])


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    root = golden.release(tmp_path_factory.mktemp("kills"))
    golden.cache_prompts(root / "cache/prompts", MODELS["text-encoder"].file)
    random_models.save_scene_models(root)
    random_models.save_generator(random_models.place(root, "generator"), random_models.place(root, "lora"))
    places = np.outer(np.linspace(0, 1, 11), [1.0, 0, 0.2])
    write_video(pictures := [generate_room(3).picture(place, 96).image for place in places], root / "walk.mp4", 30)
    Image.fromarray(pictures[0]).save(root / "pano.png")
    scene = {"prompt": "a room", "preset": "standard", "objects": "geometry", "pano_width": 128, "pano_steps": 2}
    video = {"source": root / "pano.png", "path": "s_curve", "stage": "refine", "speed": 3, "refine_width": 96}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"PANOROAM_MODELS": root, "PANOROAM_CACHE": root / "cache", "OMP_NUM_THREADS": 1}.items():
            patch.setenv(name, str(value))
        yield {
            "scene": {**scene, "stops": 2, "fill_steps": 2, "steps": 8},
            "video": {**video, "width": 64, "steps": 4},
            "lift": {"video": root / "walk.mp4", "path": panoroam.Trajectory(places, timing="frames"), "steps": 8},
        }


@pytest.mark.parametrize("job", ["scene", "video", "lift"])
def test_twenty_kills_lose_nothing_that_was_finished(jobs, tmp_path, job):
    options, whole, out, rng = (
        jobs[job] | {"force": True},
        tmp_path / "a/out",
        tmp_path / "b/out",
        np.random.default_rng(0),
    )
    run(job, options, tmp_path / "c/out")  # for the names of its files
    earlier = dict.fromkeys(shown(tmp_path / "c/out"), b"earlier")
    for folder in whole, out:
        folder.mkdir(parents=True)
        for name, data in earlier.items():
            (folder / name).write_bytes(data)
    moments, finished, unbroken = run(job, options, whole), {}, shown(whole)
    chosen = choose(moments, next(index for index, moment in enumerate(moments) if moment.endswith("~")), rng)
    assert len(chosen) == KILLS
    for index in chosen:
        passed = run(job, options, out, moments[index:], rng.uniform(0, PAUSE))
        visible = shown(out).items()
        assert visible <= earlier.items() or visible <= unbroken.items()
        recover(copy := Path(shutil.copytree(out, tmp_path / f"after {index}")))  # the next run does its own
        assert shown(copy) == earlier
        pieces = {f.name: f.stat().st_mtime_ns for f in copy.glob("*/[!.]*") if f.suffix in (".npz", ".mp4")}
        assert finished.items() <= pieces.items()
        assert len(pieces) <= sum(bool(re.search(r" \S+\.npz$|-\w{32}\.mp4$", moment)) for moment in moments)
        finished = pieces
        print(f"{job}: killed after {passed[-1]!r}, with {len(pieces)} finished and {len(visible)} files showing")
    last = run(job, options, out)
    assert {moment.partition(":")[0] for moment in last} <= {"File", "Meshing", "Reading"}  # those that are not kept
    assert shown(out) == unbroken
    assert {file.relative_to(out) for file in out.rglob("*")} == {file.relative_to(whole) for file in whole.rglob("*")}
