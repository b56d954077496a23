"""Default settings at full size, scored by an independent ray caster and splat renderer."""

import json
import subprocess
import sys

import numpy as np
import pytest

import panoroam

pytestmark = pytest.mark.accept


def test_ray_cast_scenes_meet_the_targets(shared, tmp_path):
    def judge(*arguments):
        command = [sys.executable, "-B", shared / "judge/judge.py", *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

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
