"""The Trajectory Editor in a real ComfyUI and a real browser."""

import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from panoroam.core.graph.graph import SceneGraph, Thing
from panoroam.core.trajectory.shapes import shape
from panoroam.core.trajectory.trajectory import Trajectory

import truth
from browser import PATIENCE, RENDERERS, Studio, chromium, serve_frontend

EDITOR, WITNESS = "20", "30"  # in the template; and a second editor, which is given the first one's output
BLUE, RED = (61, 155, 255), (255, 68, 68)
MARKUP = '<img src=x onerror="window.ran = 1">'
expect.set_options(timeout=PATIENCE)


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
