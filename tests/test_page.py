"""The web page, opened from a file in a real Chromium that has no network."""

import io
import math
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import sync_playwright

from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.sphere.directions import even_directions
from panoroam.core.splat import page as pages
from panoroam.core.splat.render import Renderer
from panoroam.core.splat.splats import Splats
from panoroam.core.trajectory.shapes import shape

import discs
import truth

pytestmark = pytest.mark.browser
WIDTH, HEIGHT = 320, 200
AWAY = 700  # metres to a second room, where 16-bit positions are half a metre apart
MATCH = 33  # dB
TITLE = '</script></title><script>window.ran = 1</script><img src=x onerror="window.ran = 1"> <!-- files -->\n$tour 客'
ONLY_THE_SCENE = "body > :not(canvas) { opacity: 0 }"


@pytest.fixture(scope="module")
def scene():
    """The analytic room, open to a sky 900 m away; and a copy far behind it."""
    room, rays = discs.room(0.14), even_directions(500)
    room = Splats.from_table(room.table()[room.means[:, 1] < 1.29])
    # Renderers order splats of equal depth as they please.
    shake = torch.rand(len(room), 3, generator=torch.Generator().manual_seed(0)) - 0.5
    room = replace(room, means=room.means + 0.03 * shake)
    sky = discs.splats(900 * rays, 90, 127 * (rays + 1))
    return Splats.join([room, sky, replace(room, means=room.means - torch.tensor([AWAY, 0, 0]))])


@pytest.fixture(scope="module")
def ours(scene):
    renderer = Renderer(scene, torch.device("cpu"))

    def picture(x=0, y=0, z=0, yaw=0, pitch=0):
        axes = look(math.radians(yaw), math.radians(pitch))
        return renderer.picture(Camera(np.array([x, y, z]), axes, WIDTH, 1, HEIGHT))

    return picture


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        running = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield running
        running.close()


@pytest.fixture(scope="module")
def opened(browser, scene, tmp_path_factory):
    """The page, and everything that it complained of or asked for."""
    file, troubles = tmp_path_factory.mktemp("a page") / "view.html", []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "PIECE", 50_000)  # so that this small scene is cut up as a large one is
        pages.write_page(scene, file, shape("right", 0.4), TITLE)
    page = browser.new_page(offline=True, has_touch=True, viewport={"width": WIDTH, "height": HEIGHT})
    page.set_default_timeout(120_000)
    page.on("pageerror", troubles.append)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("request", lambda call: call.url.startswith((file.as_uri(), "blob:")) or troubles.append(call.url))
    page.goto(file.as_uri())
    return page, troubles, shown(page)


@pytest.fixture
def page(opened):
    page, troubles, _ = opened
    page.keyboard.press("r")
    yield page
    assert not troubles


def shown(page):
    """The picture, once it has settled."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.locator("canvas[aria-busy=false]").wait_for()
    return np.array(Image.open(io.BytesIO(page.screenshot(style=ONLY_THE_SCENE))).convert("RGB"))


def psnr(a, b):
    return 10 * np.log10(255**2 / np.mean((a.astype(float) - b) ** 2))


def locate(picture, ours, name, low, high):
    """The value of one coordinate at which our own render is that picture."""
    for _ in range(3):
        values, step = np.linspace(low, high, 11, retstep=True)
        best = max(values, key=lambda value: psnr(picture, ours(**{name: value})))
        low, high = best - step, best + step
    assert psnr(picture, ours(**{name: best})) > MATCH - 3
    return best


def test_the_page_opens_at_the_origin_looking_forward(opened, page, ours):
    first = opened[2]
    assert psnr(first, ours()) > MATCH
    assert max(psnr(first, ours()[::-1]), psnr(first, ours()[:, ::-1]), psnr(first, ours(yaw=180))) < MATCH - 15
    corners = first[HEIGHT // 2, [2, WIDTH // 2 - 65, -3]], first[HEIGHT // 2 + 40, [WIDTH // 2]]
    np.testing.assert_allclose(np.vstack(corners), [truth.LEFT, truth.FRONT, truth.RIGHT, truth.GREEN], atol=12)
    assert page.locator("#status").is_hidden()


@pytest.mark.parametrize("pose", [(0.5, 0.2, 1, -60, 50), (-AWAY, 0, 0.5, 20, -25)], ids=["sky", "far room"])
def test_far_things_are_drawn_where_they_are(page, ours, pose):
    page.evaluate("(pose) => { location.hash = pose }", ",".join(map(str, pose)))
    assert psnr(shown(page), ours(*pose)) > MATCH


@pytest.mark.parametrize(
    ("key", "name", "far"), [("w", "x", 1), ("a", "z", -1), ("e", "y", 1), ("ArrowRight", "yaw", 60)]
)
def test_a_key_press_moves(page, ours, key, name, far):
    page.keyboard.press(key, delay=0 if key == "w" else 100)
    assert locate(shown(page), ours, name, 0, far) / far > 0.004


def test_the_mouse_drags_the_scene_round_and_its_wheel_walks(page, ours):
    page.mouse.move(200, 58)
    page.mouse.down()
    page.mouse.move(160, 58)
    page.mouse.up()
    yaw = 40 / (WIDTH / 2)
    assert psnr(shown(page), ours(yaw=math.degrees(yaw))) > MATCH
    page.mouse.wheel(0, -200)
    assert psnr(shown(page), ours(0.4 * math.cos(yaw), 0, 0.4 * math.sin(yaw), math.degrees(yaw))) > MATCH


def test_fingers_look_pinch_and_push_the_pad(page, ours):
    device = page.context.new_cdp_session(page)

    def swipe(*steps):
        for kind, points in zip(("touchStart", "touchMove", "touchEnd"), (*steps, []), strict=True):
            touches = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
            page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        picture = shown(page)
        page.locator("#reset").tap()
        return picture

    assert locate(swipe([(200, 20)], [(200, 60)]), ours, "pitch", 0, 30) == pytest.approx(14.3, abs=0.5)
    assert locate(swipe([(150, 30), (190, 30)], [(120, 30), (220, 30)]), ours, "x", 0, 1) > 0.2
    pad = page.locator("#pad").bounding_box()
    x, y = pad["x"] + pad["width"] / 2, pad["y"] + pad["height"] / 2
    assert locate(swipe([(x, y)], [(x + 40, y)]), ours, "z", 0, 2) > 0.01


def test_the_tour_follows_the_path_and_faces_along_it(page, ours):
    page.locator("#tour").click()
    for state in "true", "false":
        page.locator(f"#tour[aria-pressed={state}]").wait_for()
    assert psnr(shown(page), ours(z=0.4, yaw=90)) > MATCH


def test_the_title_stays_text(page):
    assert page.locator("h1").text_content() == TITLE
    assert page.title() == TITLE.replace("\n", " ")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_a_browser_without_webgl_says_so(browser, tmp_path):
    pages.write_page(discs.splats([[1, 0, 0]], 0.1, 255), tmp_path / "a.html", None, "a lone \udcff byte")
    with browser.new_page(offline=True) as page:
        page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
        page.goto((tmp_path / "a.html").as_uri())
        page.get_by_text("with WebGL 2 turned on").wait_for()
