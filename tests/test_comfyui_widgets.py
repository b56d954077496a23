"""The templates, the 360 Viewer and Refine Segmenter's strip, in the real frontend with both node renderers."""

import io
import json
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from panoroam.core.video.files import write_video

import truth
from browser import RENDERERS, Studio, chromium
from conftest import REPOSITORY
from graphs import TEMPLATES, changed, needed_for, node, shipped, small

pytestmark, pytest_plugins = [pytest.mark.comfyui, pytest.mark.browser], "stand_ins"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module", params=RENDERERS)
def tab(server, request):
    for count in 11, 41:  # each fades from blue to red
        fade = (np.full((32, 64, 3), (red, 0, 240 - red), np.uint8) for red in np.linspace(0, 240, count))
        write_video(fade, server.base / f"input/fade{count}.mp4", 10, lossless=True)
    with chromium() as browser, Studio.open(browser, server, request.param, (1100, 800)) as opened:
        yield opened


@pytest.fixture
def studio(tab):
    yield tab
    assert not tab.our_errors


def run_and_show(studio, prompt, key, size):
    studio.load(prompt)
    studio.page.evaluate(
        """([id, size]) => {
            for (const node of app.graph.nodes) node.pos = [node.id == id ? 0 : -5000, 0];
            app.graph.getNodeById(id).setSize(size);
        }""",
        [key, size],
    )
    studio.look_at(key)
    studio.run()


def view(studio, sources):
    """A viewer of the sources, once it has loaded them."""
    links = {name: [key, 0] for name, key in zip("ab", sources, strict=False)}
    run_and_show(studio, sources | {"9": node("PanoRoamViewer", **links, width=8192)}, "9", [620, 440])
    viewer = studio.page.locator(".panoroam-viewer")
    expect(viewer.locator(".tag")).to_have_count(len(sources))
    return viewer


def seen(studio, panes=1):
    """What is on the screen, pane by pane."""
    studio.settle()
    shot = studio.page.screenshot(clip=studio.page.locator(".panoroam-viewer canvas").bounding_box())
    return np.array_split(np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int), panes, 1)


def wrong(picture, yaw=0, pitch=0, fov=90):
    """The share of pixels that are unlike a ray cast of the room, with angles in degrees."""
    (height, width), (yaw, pitch, fov) = picture.shape[:2], np.radians([yaw, pitch, fov])
    forward = np.array([np.cos(pitch) * np.cos(yaw), np.sin(pitch), np.cos(pitch) * np.sin(yaw)])
    right = np.array([-np.sin(yaw), 0, np.cos(yaw)])
    down, across = np.meshgrid(np.arange(height) - height / 2, np.arange(width) - width / 2, indexing="ij")
    step = 2 * np.tan(fov / 2) / max(height, width)
    rays = forward + step * (across[..., None] * right - down[..., None] * np.cross(right, forward))
    return np.mean(np.abs(picture - truth.cast(np.zeros(3), rays)[0]).max(-1) > 70)


def test_two_stills_turn_and_zoom_together_and_fill_the_screen(studio):
    sources = {"1": node("LoadImage", image="pano.png"), "2": node("ImageInvert", image=["1", 0])}
    viewer, mouse = view(studio, sources), studio.page.mouse

    def worst(**angles):
        first, second = seen(studio, 2)
        return max(wrong(first, **angles), wrong(255 - second, **angles))

    assert worst() < 0.06 < 0.2 < worst(yaw=30)
    box, graph = (
        viewer.locator("canvas").bounding_box(),
        "JSON.stringify([app.canvas.ds.state, app.graph.getNodeById(9).pos])",
    )
    before, x, y = studio.page.evaluate(graph), box["x"] + box["width"] - 30, box["y"] + 150
    degree = max(box["width"] / 2, box["height"]) / 90  # in pixels
    mouse.move(x, y)
    mouse.down()
    mouse.move(x - 120 * degree, y - 20 * degree)
    mouse.up()
    assert worst(yaw=120, pitch=-20) < 0.06
    mouse.move(x, y)
    mouse.wheel(0, 300)
    for _ in range(6):  # on to the seam
        studio.page.keyboard.press("ArrowRight")
    assert worst(yaw=180, pitch=-20, fov=90 * np.exp(0.3)) < 0.06 < worst(yaw=180, pitch=-20)
    assert studio.page.evaluate(graph) == before
    viewer.get_by_text("Reset").click()
    viewer.get_by_text("Full screen").click()
    studio.until("document.fullscreenElement?.querySelector('canvas').width >= 1090")
    assert worst() < 0.06
    viewer.get_by_text("Full screen").click()
    studio.until("!document.fullscreenElement")
    assert studio.saved()[1]["9"]["inputs"].keys() == {"a", "b", "width"}


def test_lossless_videos_of_two_lengths_scrub_and_play_in_step(studio):
    viewer = view(studio, {str(n): node("LoadVideo", file=f"fade{n}.mp4") for n in (11, 41)})

    def shows(frame):
        """Seeking takes a moment."""
        return any(
            all(
                np.abs(np.median(pane, (0, 1)) - (6 * frame, 0, 240 - 6 * frame)).max() < limit
                for pane, limit in zip(seen(studio, 2), (16, 4), strict=True)
            )
            for _ in range(20)
        )

    for frame in 28, 40, 4:
        viewer.get_by_label("Frame").fill(str(frame))
        assert shows(frame)
    viewer.get_by_text("Play").click()
    studio.until("document.querySelector('.panoroam-viewer input').valueAsNumber > 8")
    viewer.get_by_text("Pause").click()
    assert shows(int(viewer.get_by_label("Frame").input_value()))


def test_the_strip_ticks_segments_and_redoes_one(studio):
    seed = 70 + studio.page.evaluate("+LiteGraph.vueNodesMode")  # so that nothing is done beforehand
    prompt = changed(small("video_preview_and_refine", "strip"), {"9": {"seed": seed}})
    record = "window.heard = []; app.api.addEventListener('panoroam_done', (e) => heard.push(e.detail.done)); 0"
    studio.page.evaluate(record)
    run_and_show(studio, needed_for(prompt, "10"), "8", [460, 480])
    cells, work = studio.page.locator(".panoroam-strip .cell"), studio.server.base / "output/panoroam/work"

    def states():
        return cells.evaluate_all("(cells) => cells.map((cell) => cell.dataset.state)")

    assert [sum(done) for done in studio.page.evaluate("heard")][:3] == [0, 1, 2]
    assert states() == ["done"] * 2
    assert cells.locator("img").evaluate_all("(images) => images.map((image) => image.naturalWidth)") == [64] * 2
    expect(cells.nth(1)).to_contain_text("80\N{EN DASH}160")
    before = set(work.glob("refine-*.mp4"))
    cells.nth(1).get_by_text("Redo").click()
    assert states() == ["done", "redo"]
    assert studio.saved()[1]["8"]["inputs"]["redo"].startswith("2=")
    studio.page.evaluate("heard.length = 0")
    studio.run()
    assert studio.page.evaluate("heard[0]") == [True, False]
    assert states() == ["done"] * 2
    cells.nth(1).get_by_text("↶").click()
    studio.run()
    assert (states(), studio.saved()[1]["8"]["inputs"]["redo"]) == (["done"] * 2, "")
    assert len(set(work.glob("refine-*.mp4")) - before) == 1


@pytest.mark.parametrize("tab", RENDERERS[:1], indirect=True)
def test_an_8k_panorama_does_not_stall_the_page(studio):
    scaled = {"upscale_method": "nearest-exact", "width": 8192, "height": 4096, "crop": "disabled"}
    prompt = {"1": node("LoadImage", image="pano.png"), "2": node("ImageScale", image=["1", 0], **scaled)}
    studio.page.evaluate(
        """() => {
            window.stall = 0;
            let last = performance.now(), loading;
            window.watch = setInterval(() => {
                if (loading) stall = Math.max(stall, performance.now() - last);
                [last, loading] = [performance.now(), document.querySelector(".panoroam-viewer canvas")];
            }, 10);
        }"""
    )
    run_and_show(studio, prompt | {"9": node("PanoRoamViewer", a=["2", 0], width=8192)}, "9", [620, 440])
    expect(studio.page.locator(".panoroam-viewer .tag")).to_contain_text("8192")
    studio.settle()
    stall = studio.page.evaluate("clearInterval(watch), stall")
    print(f"longest stall: {stall:.0f} ms")
    assert 0 < stall < 1000
    assert wrong(*seen(studio)) < 0.06


BOXES = """() => [app.graph.nodes.map((node) => {
    const drawn = document.querySelector(`.lg-node[data-node-id="${node.id}"]`);
    const [width, height] = drawn ? [drawn.offsetWidth, drawn.offsetHeight - 30] : node.size;
    return [node.id, [node.pos[0], node.pos[1] - 30], [node.pos[0] + width, node.pos[1] + height]];
}), app.graph.groups.map(({ pos, size }) => [[pos[0], pos[1]], [pos[0] + size[0], pos[1] + size[1]]])]"""


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_opens_as_its_api_form_with_every_node_clear_and_in_a_group(studio, name):
    studio.load(template := json.loads((REPOSITORY / f"workflows/{name}.json").read_text("utf-8")))
    opened, prompt = studio.saved()[1], shipped(name)
    assert {key: part.get("class_type") for key, part in opened.items()} == {
        key: part["class_type"] for key, part in prompt.items()
    }
    for key, part in prompt.items():
        part["inputs"].pop("viewport_state", None)  # the splat viewer's own notes
        assert {name: opened[key]["inputs"].get(name) for name in part["inputs"]} == part["inputs"]
    nodes, groups = studio.page.evaluate(BOXES)
    heights = {str(key): high[1] - low[1] for key, low, high in nodes}
    assert not [node["type"] for node in template["nodes"] if heights[str(node["id"])] < node["size"][1]]
    for key, low, high in (box for box in nodes if str(box[0]) in prompt):  # the note may stand apart
        centre = np.add(low, high) / 2  # by which ComfyUI decides what a group holds
        assert any((start < centre).all() and (centre < end).all() for start, end in groups), key
    for (key, low, high), (other, start, end) in combinations(nodes, 2):
        overlap = (np.minimum(high, end) - np.maximum(low, start)).min()
        assert overlap < 8, (key, other)  # pixels; a node's padding hides nothing
