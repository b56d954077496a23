"""Default settings at full size, scored by an independent ray caster and splat renderer."""

import json
import subprocess
import sys

import numpy as np
import pytest

import panoroam
from panoroam.core.trajectory.trajectory import read_trajectory

pytestmark = pytest.mark.accept


@pytest.fixture
def judge(shared):
    def run(*arguments):
        command = [sys.executable, "-B", shared / "judge/judge.py", *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    return run


def test_ray_cast_scenes_meet_the_targets(judge, tmp_path):
    scores = []
    for name in ("kitchen", "living_room", "sponza"):
        folder = tmp_path / name
        judge("cast", name, folder)
        stages = panoroam.scene(folder / "pano.png", depth=folder / "depth.npy", out=folder)["stages"].values()
        scores.append(json.loads(judge("score", name, folder / "scene.ply"))["scene"])
        print(name, scores[-1], f"{sum(stage['seconds'] for stage in stages):.0f} s")
    mean = {key: float(np.mean([score[key] for score in scores])) for key in scores[0]}
    print("mean", mean)
    assert mean["source_db"] >= 32.5
    assert mean["walk_db"] >= 27.5
    assert mean["hidden_wrong_pct"] <= 40
    assert mean["holes_pct"] <= 0.05
    assert mean["splats"] <= 1.2e6


def test_ray_cast_walks_are_lifted(judge, tmp_path):
    scores = []
    for name in ("kitchen", "living_room", "sponza"):
        judge("walk", name, folder := tmp_path / name)
        true = read_trajectory(folder / "true.json")
        for kind, options in {"given": {"depth": folder / "depth.npy"}, "found": {"steps": 0}}.items():
            panoroam.lift(folder / "walk.mp4", path=folder / "asked.json", out=folder / kind, **options)
            found = read_trajectory(folder / kind / "path.json").points
            found *= 1 if kind == "given" else np.sum(found * true.points) / np.sum(found**2)
            missed = np.sqrt(np.mean(np.sum((found - true.points) ** 2, 1))) / true.length
            print(name, f"depth {kind}: {missed:.3%} of the length")
            assert missed <= 0.0025
        scores.append(json.loads(judge("score", name, folder / "given/scene.ply"))["scene"])
        print(name, scores[-1])
    mean = {key: float(np.mean([score[key] for score in scores])) for key in scores[0]}
    assert mean["walk_db"] >= 26.5
    assert mean["hidden_wrong_pct"] <= 20
    assert mean["holes_pct"] <= 0.05
