"""The Trajectory Editor: its JavaScript against Python's answers, and then the whole of it in ComfyUI."""

import base64
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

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
from browser import PATIENCE, RENDERERS, Studio, chromium, serve_frontend
from conftest import REPOSITORY, required

EDITOR, WITNESS = "20", "30"  # in the template; and a second editor, which is given the first one's output
BLUE, RED = (61, 155, 255), (255, 68, 68)
MARKUP = '<img src=x onerror="window.ran = 1">'
expect.set_options(timeout=PATIENCE)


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


@pytest.fixture(scope="module")
def server(tmp_path_factory, box_files):
    with serve_frontend(tmp_path_factory.mktemp("comfy")) as running:
        for file in box_files:
            shutil.copy(file, running.base / "input")
        yield running


@pytest.fixture(scope="module", params=RENDERERS)
def tab(server, request):
    with chromium() as browser, Studio.open(browser, server, request.param, (1100, 860)) as opened:
        yield opened


@pytest.fixture
def studio(tab):
    yield tab
    assert not tab.our_errors


class Editor:
    """One editor, worked with the mouse."""

    def __init__(self, studio, node):
        self.studio, self.page, self.node = studio, studio.page, node
        studio.look_at(node)
        mark = "(id) => { app.graph.getNodeById(id).widgets[0].element.id = `editor-${id}` }"
        self.page.evaluate(mark, node)
        self.root = self.page.locator(f"#editor-{node}")
        self.root.wait_for()

    def __getitem__(self, part):
        return self.root.locator(f".{part}")

    @property
    def text(self):
        return self.page.evaluate("(id) => app.graph.getNodeById(id).widgets[0].value", self.node)

    @property
    def path(self):
        return Trajectory.from_json(self.text, "test")

    def shows(self, **data):
        for name, value in data.items():
            expect(self.root).to_have_attribute(f"data-{name}", value)
        self.studio.settle()

    def survey(self):
        """Learn the plan's scale and origin, from where two clicks near its corners put their points."""
        box, found = self["plan"].bounding_box(), []
        corners = np.array([[box["x"] + 3, box["y"] + 3], [box["x"] + box["width"] - 3, box["y"] + box["height"] - 3]])
        for corner in corners.round():
            self.page.mouse.click(*corner)
            found.append(max(self.path.points, key=lambda point: (point[0] - point[2]) * (-1) ** len(found))[[2, 0]])
            self["undo"].click()
        self.scale = np.diff(corners.round(), axis=0)[0] / (found[1] - found[0])
        self.origin = corners[0].round() - found[0] * self.scale
        assert self.scale[0] == pytest.approx(-self.scale[1], rel=0.01)
        assert self.scale[0] > 0  # right is right, and forward is up

    def on_plan(self, points):
        return self.origin + np.asarray(points)[..., [2, 0]] * self.scale

    def hold(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)

    def drag(self, start, end):
        self.hold(start, end)
        self.page.mouse.up()

    def type(self, part, value):
        self[part].fill(value)
        self[part].press("Enter")

    def picture(self, part):
        self.studio.settle()
        address = self[part].evaluate("(canvas) => canvas.toDataURL()")
        return np.array(Image.open(io.BytesIO(base64.b64decode(address.split(",")[1]))).convert("RGBA"), int)

    def share_in(self, colour, points):
        """How many of the points have that colour on the plan."""
        box, picture = self["plan"].bounding_box(), self.picture("plan")
        columns, rows = ((self.on_plan(points) - [box["x"], box["y"]]) * picture.shape[1] / box["width"]).astype(int).T
        return (np.abs(picture[rows, columns, :3] - colour).max(1) < 25).mean()


def given_to(server, run, node):
    """The trajectory that reached an editor's input."""
    (key,) = run["outputs"][node]["editor_start"]
    return Trajectory.from_json((server.base / f"temp/panoroam-editor/{key}.json").read_text(), "test")


@pytest.mark.comfyui
@pytest.mark.browser
def test_the_pack_starts_in_under_half_a_second(server):
    assert float(re.search(r"([\d.]+) seconds: .*PanoRoam", (server.base / "log.txt").read_text())[1]) < 0.5


@pytest.mark.comfyui
@pytest.mark.browser
def test_the_first_template_walks_the_path_that_is_drawn(studio, request):
    server, page, name = studio.server, studio.page, request.node.callspec.id
    studio.load(server.request("/api/workflow_templates/PanoRoam/scene_without_downloads.json"))
    small = {
        1: {"width": 256},
        3: {"mode.lookouts": 2},
        4: {"stops": 1},
        5: {"steps": 0},
        6: {"width": 64, "frames": 3},
    }
    for node, values in small.items():
        studio.set(node, **values)
    page.evaluate(
        """([first, id]) => {
            app.graph.remove(app.graph.getNodeById(8)); // ComfyUI's splat viewer is slow with no GPU
            const second = Object.assign(LiteGraph.createNode("PanoRoamTrajectoryEditor"), { id, pos: [0, 2000] });
            app.graph.getNodeById(first).connect(0, app.graph.add(second), "trajectory");
        }""",
        [EDITOR, WITNESS],
    )
    editor = Editor(studio, EDITOR)
    editor.shows(state="waiting")
    first = studio.run()
    planned = given_to(server, first, EDITOR)
    assert given_to(server, first, WITNESS).to_json() == planned.to_json()
    editor.shows(shows="room", state="clear")
    expect(editor["length"]).to_have_value(f"{planned.length:.2f}")
    editor.survey()
    assert editor.text == ""

    start, wall = editor.on_plan([[0, 0, 0], [2.85, 0, 2]])  # the front wall is 2.7 m away
    editor.hold(start, wall)
    editor.shows(state="blocked")  # before it is let go
    expect(editor["status"]).to_contain_text("goes through a surface")
    assert 0 < editor.share_in(RED, editor.path.sample(500)) < 0.2
    page.mouse.up()
    page.keyboard.press("Control+z")
    editor.shows(state="clear")
    assert editor.text == ""

    editor.drag(start, editor.on_plan([0.4, 0, -0.5]))
    drawn = editor.path
    np.testing.assert_allclose(drawn.points[0], [0.4, 0, -0.5], atol=0.03)
    np.testing.assert_array_equal(drawn.lookouts, planned.lookouts)
    assert editor.share_in(BLUE, drawn.sample(200)) > 0.6  # the rest is under the handles
    second = studio.run()
    assert given_to(server, second, WITNESS).to_json() == drawn.to_json() != planned.to_json()
    events = dict(second["status"]["messages"])
    assert set(events["execution_cached"]["nodes"]) == {"1", "2", "3"}
    videos = [run["outputs"]["6"]["images"][0] for run in (first, second)]
    assert len({(server.base / "output" / v["subfolder"] / v["filename"]).read_bytes() for v in videos}) == 2

    page.keyboard.press("Control+s")
    page.get_by_role("dialog").get_by_role("textbox").fill(name)
    with page.expect_response(lambda reply: reply.request.method == "POST" and f"{name}.json" in reply.url):
        page.keyboard.press("Enter")
    studio.reload()
    studio.load(server.request(f"/userdata/workflows%2F{name}.json"))
    editor = Editor(studio, EDITOR)
    editor.shows(shows="room")
    assert editor.path.to_json() == drawn.to_json()
    assert [studio.saved()[1][node]["inputs"]["path"] for node in (EDITOR, WITNESS)] == [editor.text, ""]
    expect(editor["length"]).to_have_value(f"{drawn.length:.2f}")


@pytest.mark.comfyui
@pytest.mark.browser
def test_two_editors_each_with_every_control(studio, tmp_path):
    def node(kind, /, **inputs):
        return {"class_type": kind, "inputs": inputs}

    page, graph = studio.page, SceneGraph({MARKUP: Thing(boxes=truth.PILLAR[None])})
    studio.load(
        {
            "1": node("LoadImage", image="pano.png"),
            "2": node("PanoRoamLoadDepth", file="depth.npy", camera_height=1.4, kind="auto"),
            "3": node("PanoRoamBuildSurface", panorama=["1", 0], depth=["2", 0]),
            "4": node("PanoRoamSceneGraph", surface=["3", 0], objects="geometry", salient=1, json=graph.to_json()),
            "5": node("PanoRoamTrajectoryEditor", path="", surface=["3", 0], graph=["4", 0]),
            "6": node("PanoRoamTrajectoryEditor", path=MARKUP, panorama=["1", 0]),
        }
    )
    page.evaluate("for (const node of app.graph.nodes) node.pos = [0, 1000 * node.id]")
    room = Editor(studio, "5")
    assert "6" not in studio.run(room["load"])["outputs"]
    room.shows(shows="room", state="clear")
    for height, state in (1.5, "waiting"), (1.4, "clear"):  # what is shown is out of date, and then is not
        studio.set("2", camera_height=height)
        page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState()")
        room.shows(state=state)

    # The panorama: a quarter turn right, and 45 degrees down, is as far away as the camera is high.
    box = room["panorama"].bounding_box()
    place = np.array([box["x"] + 0.75 * box["width"], box["y"] + box["height"] - 9 - box["width"] / 8])
    page.mouse.click(*place)
    np.testing.assert_allclose(room.path.points, [[0, 0, 0], [1, 0, 0], [0, 0, 1.4]], atol=0.06)
    room.drag(place, behind := place - [box["width"] / 2, 0])
    np.testing.assert_allclose(room.path.points[2], [0, 0, -1.4], atol=0.06)
    page.mouse.click(*behind, button="right")
    assert len(room.path.points) == 2

    # The view: the pillar's face is 0.6 m wide and 1.4 m ahead, and the view is 90 degrees wide.
    for share, metres in ("0", 1.4), ("0.6", 0.8):
        room["scrubber"].fill(share)
        view = room.picture("view")
        green = np.abs(view[len(view) * 2 // 5, :, :3] - truth.GREEN).max(1) < 60
        assert green.mean() == pytest.approx(0.3 / metres, abs=0.03)

    room.survey()
    page.mouse.click(*room.on_plan([0.5, 0, 0]))  # on the path
    page.keyboard.press("ArrowRight")
    room["level"].uncheck()
    room.type("height", "1.9")
    np.testing.assert_allclose(room.path.points, [[0, 0, 0], [0.5, 0.5, 0.05], [1, 0, 0]], atol=0.03)
    room["level"].check()
    room["closed"].check()
    assert (room.path.closed, set(room.path.points[:, 1])) == (True, {0.5})
    room.type("height", "3")
    room.shows(state="blocked")  # above the ceiling
    room["undo"].click()
    page.keyboard.press("Control+y")
    room.shows(state="blocked")
    page.mouse.click(*room.on_plan([1, 0, 0]))
    page.keyboard.press("Delete")
    assert len(room.path.points) == 2
    kept = room.text

    bare = Editor(studio, "6")
    bare.shows(shows="grid", state="blocked")
    bare["presets"].select_option("loop")
    bare.type("length", "20")
    expect(bare["figures"]).to_have_text("OmniRoam: speed 6.2, 2 clips, 14 segments")
    with page.expect_download() as download:
        bare["export"].click()
    assert Trajectory.from_json(download.value.path().read_bytes(), "test").length == pytest.approx(20, abs=0.01)
    (tmp_path / "bad.json").write_text(MARKUP)
    (tmp_path / "good.json").write_text(filmed := Trajectory(shape("s_curve", 2).sample(81), timing="frames").to_json())
    bare["file"].set_input_files(tmp_path / "bad.json")
    expect(bare["status"]).to_contain_text("bad.json is not a path")
    bare["file"].set_input_files(tmp_path / "good.json")
    expect(bare["length"]).to_have_value("2.00")
    studio.run(bare["load"])
    bare.shows(shows="panorama")
    assert (bare.path.to_json(), room.text) == (filmed, kept)
    room.shows(shows="room", state="blocked")
    assert page.evaluate("[app.graph.nodes.length, window.ran]") == [6, None]
    page.evaluate(
        """() => {
            const sampler = app.graph.add(LiteGraph.createNode("PanoRoamPreviewSampler"));
            sampler.widgets.find((widget) => widget.name === "speed").value = 0.5;
            app.graph.getNodeById(6).connect(0, sampler, "trajectory");
        }"""
    )
    expect(bare["figures"]).to_have_text("OmniRoam: speed 0.4, 3 clips, 3 segments")
