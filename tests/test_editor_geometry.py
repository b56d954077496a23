"""The Trajectory Editor's paths, collisions and floor plan, against Python's and the analytic room."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from panoroam import InputError
from panoroam.core.depth.depth import Depth
from panoroam.core.graph.graph import SceneGraph, Thing
from panoroam.core.jobs.editor_files import write_scene
from panoroam.core.omniroam.clips import split
from panoroam.core.omniroam.refine import segment_count
from panoroam.core.omniroam.spec import Spec
from panoroam.core.panorama.panorama import Panorama
from panoroam.core.surface.surface import Surface
from panoroam.core.trajectory.planner import require_passable
from panoroam.core.trajectory.shapes import SHAPES, shape
from panoroam.core.trajectory.trajectory import Trajectory

import truth
from conftest import REPOSITORY, required


def javascript(function, cases):
    """A function of the editor's modules, run in Node.js on each case."""
    folder = (REPOSITORY / "comfy_nodes/web/editor").as_uri()
    script = f"""
        import fs from "node:fs";
        for (const name of ["spline", "path", "edits", "omniroam", "room"])
            Object.assign(globalThis, await import(`{folder}/${{name}}.js`));
        console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8")).map({function})));"""
    command = [required(Path(shutil.which("node") or "node")), "--input-type=module", "--eval", script]
    return json.loads(
        subprocess.run(command, input=json.dumps(cases), stdout=subprocess.PIPE, text=True, check=True).stdout
    )


def as_trajectory(fields):
    return Trajectory.from_json(json.dumps(fields), "test")


def apart(points, line):
    return np.linalg.norm(points[:, None] - line, axis=-1).min(1).max()


@pytest.fixture(scope="module")
def paths():
    """Open and closed, with chords from millimetres to metres."""
    rng = np.random.default_rng(0)
    steps = [rng.normal(size=(count, 3)) * 10 ** rng.uniform(-3, 0.3, (count, 1)) for count in (2, 3, 4, 9, 40, 600)]
    kinds = [(closed, timing) for closed in (False, True) for timing in ("speed", "frames")]
    return [Trajectory(walk.cumsum(0), *kind) for walk in steps for kind in kinds]


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    """The analytic room's surface, and the stem of the editor's files for it."""
    image, distance = truth.cast(np.zeros(3), truth.rays(256))
    surface, folder = Surface.build(Panorama(image), Depth(distance)), tmp_path_factory.mktemp("files")
    return surface, folder / write_scene(folder, surface, None)


def test_the_spline_is_pythons(paths):
    drawn = javascript("(text) => [curve(parse(text)), resample(curve(parse(text)), 50)]", [p.to_json() for p in paths])
    for path, (curve, stops) in zip(paths, drawn, strict=True):
        np.testing.assert_allclose(curve, path.curve(), rtol=0, atol=1e-9)
        walked = path.sample(50 if path.closed else 51, steady=True)
        np.testing.assert_allclose(stops[: len(walked)], walked, rtol=0, atol=1e-9)


def test_both_sides_read_the_same_files():
    a, b = [0, 0, 0], [1, 0, 0.5]
    extras = [{}, {"closed": True}, {"closed": 1}, {"timing": "frames"}, {"timing": "x"}, {"version": 2}]
    extras += [{"closed": None}, {"lookouts": [b]}, {"lookouts": [[1]]}, {"lookouts": [a] * 201}, {"lookouts": 3}]
    lists = [[a, b], [a], [a, b, a], [a, a, b], [a, [1, 2]], [a, [1, "2", 3]], [a, [0, 0, 1e5]], [a, None], "ab"]
    texts = [json.dumps({"points": points, **extra}) for points in lists for extra in extras] + ["null", "[]", "{", "3"]
    found = javascript("(text) => { try { return format(parse(text)) } catch { return null } }", texts)
    assert 5 < sum(map(bool, found)) < len(texts) / 2
    for text, rewritten in zip(texts, found, strict=True):
        if rewritten is None:
            with pytest.raises(InputError):
                Trajectory.from_json(text, "test")
        else:
            assert json.loads(rewritten) == json.loads(Trajectory.from_json(text, "test").to_json())


def test_the_presets_are_pythons_and_thinning_keeps_their_course():
    assert javascript("() => Object.keys(SHAPES)", [0]) == [list(SHAPES)]
    for name, found in zip(SHAPES, javascript("(name) => [shape(name), thinned(shape(name))]", SHAPES), strict=True):
        (exact, thin), wanted = map(as_trajectory, found), shape(name, 3.2)
        np.testing.assert_allclose(exact.points, wanted.points, atol=1e-9)
        assert exact.closed == thin.closed == wanted.closed
        assert max(apart(thin.curve(), wanted.curve()), apart(wanted.curve(), thin.curve())) < 0.035
        assert len(thin.points) < 18


def test_a_path_that_comes_back_on_itself_is_thinned_without_losing_a_leg():
    legs = np.array([[0, 0, 0], [2, 0, 0], [0, 0, 0], [0, 0, 1.5], [0, 0, 0]])
    dense = Trajectory(legs, timing="frames").sample(301)
    for closed in False, True:
        (thin,) = javascript("(text) => thinned(parse(text))", [Trajectory(dense, closed, "frames").to_json()])
        assert as_trajectory(thin).length == pytest.approx(7, abs=0.15)
        assert len(thin["points"]) < 20


def test_speed_clips_and_segments_are_the_samplers():
    cases = [
        (shape(name, metres), top, final)
        for name in ("forward", "loop", "zigzag_forward")
        for metres in (0.5, 3.2, 12.8, 13, 47)
        for top, final in ((0, 1), (2, 0.5))
    ]
    texts = [(path.to_json(), *speeds) for path, *speeds in cases]
    shown = javascript("([text, ...speeds]) => cutUp(curve(parse(text)), ...speeds)", texts)
    for (path, top, final), found in zip(cases, shown, strict=True):
        clips = split(path, Spec("preview"), top or None)
        speed = max(clip.speed for clip in clips)
        wanted = {"clips": len(clips), "speed": speed, "segments": len(clips) * segment_count(speed, final)}
        assert found == pytest.approx(wanted, abs=1e-3)


def test_red_is_what_motion_inpaint_refuses(box):
    surface, stem = box
    rng = np.random.default_rng(0)
    paths = [Trajectory(rng.uniform(truth.ROOM[0] - 0.2, truth.ROOM[1] + 0.2, (3, 3))) for _ in range(150)]
    behind, through, skimming = [[2.5, 0, -1.5], [2.5, 0, 1.5]], [[0, 0, 0], [2.5, 0, 0]], [[0, 0, 0], [0, 0, 2.9]]
    paths += [Trajectory(np.array(points)) for points in (behind, through, skimming, [[9, 0, 0], [9, 0, 1]])]
    room = f"new Room(new Float32Array(fs.readFileSync({json.dumps(f'{stem}.f32')}).buffer))"
    judged = javascript(f"(text) => [...new Set({room}.judge(curve(parse(text))))]", [p.to_json() for p in paths])
    assert [set(states) - {"clear", "near"} for states in judged[-4:]] == [{"unseen"}, {"blocked"}, set(), {"blocked"}]
    assert judged[-2] == ["clear", "near"]

    def refused(path):
        try:
            require_passable(surface, path)
        except InputError:
            return True
        return False

    refusals = [refused(path) for path in paths]
    assert 40 < sum(refusals) < 120
    disputed = [path for path, states, no in zip(paths, judged, refusals, strict=True) if ("blocked" in states) != no]
    assert len(disputed) <= 3
    for curve in (path.curve() for path in disputed):  # each only grazes a wall, by about a pixel of the map
        assert abs(np.maximum(curve - truth.ROOM[1], truth.ROOM[0] - curve).max()) < 0.01


def test_the_plan_is_the_room_from_above_and_is_made_once(box):
    surface, stem = box
    facts, plan = json.loads(stem.with_suffix(".json").read_text()), np.array(Image.open(stem.with_suffix(".png")), int)
    (back, left), (front, right) = facts["bounds"]
    np.testing.assert_allclose(facts["bounds"], truth.ROOM[:, ::2] + [[-0.4], [0.4]], atol=0.02)
    assert facts["floor"] == pytest.approx(1.4, abs=0.01)

    def at(x, z):
        return plan[int((front - x) / (front - back) * len(plan)), int((z - left) / (right - left) * plan.shape[1])]

    assert [at(*place)[3] for place in ((0, 0), (2.6, 0), (-2, 0), (2.6, 2), (0, 3.2))] == [255, 0, 255, 255, 0]
    assert [at(-1, z)[0] for z in (0.1, 0.3, -0.1)] == pytest.approx([90, 150, 150], abs=3)  # the floor's stripes
    made = stem.with_suffix(".png").stat().st_mtime_ns
    assert write_scene(stem.parent, surface, None) == stem.name
    assert stem.with_suffix(".png").stat().st_mtime_ns == made
    assert write_scene(stem.parent, surface, SceneGraph({"pillar": Thing(boxes=truth.PILLAR[None])})) != stem.name
