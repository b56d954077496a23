"""ComfyUI's real frontend in a real Chromium.

@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve_frontend(tmp_path_factory.mktemp("comfy")) as running:
        yield running

@pytest.fixture(scope="module", params=RENDERERS)
def studio(server, request):
    with chromium() as browser, Studio.open(browser, server, request.param) as opened:
        yield opened
"""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from comfy_server import ENDINGS, serve
from conftest import REPOSITORY, required

RENDERERS = "canvas", "vue"  # the second is "Nodes 2.0"
PATIENCE = 240_000  # milliseconds
SETTINGS = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False, "Comfy.Workflow.Persist": False}
FLAGS = "--use-angle=swiftshader --enable-unsafe-swiftshader --disable-gpu-compositing --disable-accelerated-2d-canvas"


def chromium_path():
    if not (found := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    return found


@contextmanager
def chromium():
    """Playwright allows one of these at a time."""
    path = chromium_path()
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=path, args=FLAGS.split())
        yield running
        running.close()


def serve_frontend(base):
    """A server with the installed frontend, or with the `static` folder that PANOROAM_FRONTEND names."""
    chromium_path()  # skip before the slow start
    return serve(required(REPOSITORY / ".comfyui"), REPOSITORY, base, os.environ.get("PANOROAM_FRONTEND"))


class Studio:
    """One tab. `errors` has every console error and uncaught exception, each with where it came from."""

    def __init__(self, page, server):
        self.page, self.server, self.errors = page, server, []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.errors.append(f"{error.message} {error.stack}"))
        page.on("console", lambda m: m.type == "error" and self.errors.append(f"{m.text} {m.location['url']}"))

    @classmethod
    @contextmanager
    def open(cls, browser, server, renderer="canvas", size=(1600, 1000)):
        server.request("/settings", {**SETTINGS, "Comfy.VueNodes.Enabled": renderer == "vue"})
        with browser.new_context(viewport={"width": size[0], "height": size[1]}) as context:
            studio = cls(context.new_page(), server)
            studio.reload()
            yield studio

    @property
    def our_errors(self):
        """The frontend has errors of its own, such as for optional files that it does not find."""
        return [error for error in self.errors if "panoroam" in error.lower()]

    def reload(self):
        self.page.goto(f"http://{self.server.address}")
        # The first workflow is opened last of all, and would replace one that was loaded before it.
        self.until("window.app?.extensionManager?.workflow?.activeWorkflow && !app.extensionManager.spinner")
        self.page.evaluate(
            """(types) => {
                window.endings = [];
                for (const type of types) app.api.addEventListener(type, (e) => endings.push([type, e.detail]));
            }""",
            list(ENDINGS),
        )

    def until(self, expression, argument=None):
        """Wait for a JavaScript expression, or a function of `argument`, to be true."""
        self.page.wait_for_function(expression, arg=argument, polling=100)

    def settle(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def load(self, workflow):
        """Open a workflow in either form, given as a dict or as a file."""
        workflow = workflow if isinstance(workflow, dict) else json.loads(workflow.read_text("utf-8"))
        call = "app.loadGraphData(given)" if "nodes" in workflow else "app.loadApiJson(given, 'test')"
        self.page.evaluate(f"async (given) => {{ await {call} }}", workflow)
        self.settle()

    def saved(self):
        """The open graph: as a workflow, and in API form."""
        both = self.page.evaluate("async () => JSON.stringify(await app.graphToPrompt())")
        return tuple(json.loads(both)[form] for form in ("workflow", "output"))

    def set(self, node, **values):
        self.page.evaluate(
            """([id, values]) => {
                for (const [name, value] of Object.entries(values))
                    app.graph.getNodeById(id).widgets.find((widget) => widget.name === name).value = value;
            }""",
            [node, values],
        )

    def look_at(self, node, scale=1):
        """Put a node near the top left corner of the window, clear of the menus."""
        self.page.evaluate(
            """([id, scale]) => {
                const [x, y] = app.graph.getNodeById(id).pos;
                app.canvas.ds.scale = scale;
                app.canvas.ds.offset[0] = 100 / scale - x;
                app.canvas.ds.offset[1] = 170 / scale - y;
                app.canvas.setDirty(true, true);
            }""",
            [node, scale],
        )
        self.settle()

    def run(self, button=None, ending="execution_success"):
        """Press Run, or another button that queues, and wait for the end. Returns the run's entry in the history."""
        self.page.evaluate("endings.length = 0")
        (button or self.page.get_by_test_id("queue-button")).click()
        self.until("endings.length")
        kind, detail = self.page.evaluate("endings[0]")
        assert kind == ending, detail
        while not (history := self.server.request(f"/history/{detail['prompt_id']}")):  # written just after the event
            self.settle()
        return history[detail["prompt_id"]]
