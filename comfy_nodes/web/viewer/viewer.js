// The 360 Viewer's widget.
import { api } from "../../../scripts/api.js";
import { button, element, registerPanel } from "../panel.js";
import { Sphere } from "./sphere.js";
import { Timeline } from "./timeline.js";

const DEGREE = Math.PI / 180;
const AHEAD = { yaw: 0, pitch: 0, fov: 90 * DEGREE };
const [NARROWEST, WIDEST] = [10 * DEGREE, 130 * DEGREE];
const TURN = 10 * DEGREE; // for each press of an arrow
const GONE = "ComfyUI no longer has this preview. Run the workflow again.";

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const address = (file) => api.apiURL(`/view?${new URLSearchParams({ filename: file, type: "temp" })}`);

/** Decoded off the page's thread. */
async function loadStill(file, largest, signal) {
  const response = await fetch(address(file), { signal });
  if (!response.ok) throw new Error(GONE);
  const bitmap = await createImageBitmap(await response.blob());
  if (bitmap.width <= largest) return bitmap;
  return createImageBitmap(bitmap, { resizeWidth: largest, resizeHeight: largest / 2, resizeQuality: "high" });
}

function loadVideo(file, signal) {
  const video = element("video", { muted: true, loop: true, playsInline: true, preload: "auto", src: address(file) });
  signal.addEventListener("abort", () => {
    video.removeAttribute("src");
    video.load(); // frees its decoder
  });
  return new Promise((resolve, reject) => {
    video.onloadeddata = () => resolve(video);
    video.onerror = () =>
      reject(
        new Error(video.canPlayType('video/mp4; codecs="avc1.640028"') ? GONE : "This browser cannot play H.264."),
      );
  });
}

class Viewer {
  view = { ...AHEAD };

  constructor() {
    this.timeline = new Timeline(({ pane, video }) => {
      this.sphere?.setFrame(pane, video);
      this.redraw();
    });
    this.hint = element("div", { className: "hint", textContent: "Run to see it here. Drag to look, scroll to zoom." });
    this.tags = element("div", { className: "tags" });
    this.stage = element("div", { className: "stage" }, this.tags, this.hint);
    this.choice = element("select", { hidden: true, ariaLabel: "Result", onchange: () => this.open() });
    const reset = button("Reset", "Look ahead again (0)", () => this.look(AHEAD));
    const full = button("Full screen", "Full screen (F)", () => this.toggleFullScreen());
    const bar = element("div", { className: "bar" }, this.timeline.root, this.choice, reset, full);
    this.root = element("div", { className: "panoroam-panel panoroam-viewer", tabIndex: 0 }, this.stage, bar);
    this.root.dataset.captureWheel = "true"; // else Nodes 2.0 zooms the graph
    this.root.onkeydown = (event) => this.press(event);
    this.stage.onpointerdown = (event) => this.drag(event);
    this.stage.onpointerenter = () => this.redraw(); // sharp again, if the graph has been zoomed
    this.stage.ondblclick = () => this.toggleFullScreen();
    this.stage.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    new ResizeObserver(() => this.redraw()).observe(this.stage);
  }

  show(results) {
    this.results = results;
    this.choice.replaceChildren(...results.map((_, index) => new Option(`${index + 1} of ${results.length}`)));
    this.choice.hidden = results.length < 2;
    this.open();
  }

  clear() {
    this.loading?.abort();
    this.timeline.set([]);
    this.tags.replaceChildren();
    this.sphere = null;
  }

  async open() {
    this.clear();
    const { signal } = (this.loading = new AbortController());
    const { panes } = this.results[this.choice.selectedIndex];
    this.say("Loading…");
    try {
      const sphere = this.addSphere(signal);
      const clips = [];
      for (const [pane, { file, frames, fps }] of panes.entries()) {
        if (frames) {
          const video = await loadVideo(file, signal);
          sphere.setFrame(pane, video);
          clips.push({ pane, video, frames, fps });
        } else {
          const bitmap = await loadStill(file, sphere.largest, signal);
          await sphere.setStill(pane, bitmap);
          bitmap.close();
        }
        signal.throwIfAborted();
      }
      this.sphere = sphere;
      this.timeline.set(clips);
      const sizes = panes.map(
        ({ height }, pane) => `${panes.length > 1 ? `${"ab"[pane]}: ` : ""}${2 * height} × ${height}`,
      );
      this.tags.append(...sizes.map((size) => element("div", {}, element("span", { className: "tag" }, size))));
      this.say("");
      this.redraw();
    } catch (error) {
      if (!signal.aborted) this.say(error.message);
    }
  }

  addSphere(signal) {
    const canvas = element("canvas");
    const sphere = new Sphere(canvas);
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault(), { signal }); // asks for it back
    canvas.addEventListener("webglcontextrestored", () => this.open(), { signal });
    signal.addEventListener("abort", () => {
      sphere.close();
      canvas.remove();
    });
    this.stage.prepend(canvas);
    return sphere;
  }

  say(text) {
    Object.assign(this.hint, { textContent: text, hidden: !text });
  }

  redraw() {
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      const { clientWidth, clientHeight } = this.stage;
      if (!this.sphere || !clientWidth) return;
      const { canvas } = this.sphere.gl;
      const zoom = clamp(this.stage.getBoundingClientRect().width / clientWidth, 1, 3) * devicePixelRatio;
      const [width, height] = [clientWidth, clientHeight].map((side) => Math.round(side * zoom));
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
      this.sphere.draw(this.view);
    });
  }

  look(change) {
    const { yaw, pitch, fov } = { ...this.view, ...change };
    this.view = { yaw, pitch: clamp(pitch, -Math.PI / 2, Math.PI / 2), fov: clamp(fov, NARROWEST, WIDEST) };
    this.redraw();
  }

  drag(start) {
    if (start.button || !this.sphere) return;
    const { stage, view } = this;
    const { width, height } = stage.getBoundingClientRect();
    const pixel = view.fov / Math.max(width / this.sphere.textures.length, height); // radians
    this.root.focus({ preventScroll: true });
    stage.setPointerCapture(start.pointerId);
    stage.onpointermove = ({ clientX, clientY }) =>
      this.look({
        yaw: view.yaw - (clientX - start.clientX) * pixel,
        pitch: view.pitch + (clientY - start.clientY) * pixel,
      });
    stage.onlostpointercapture = () => (stage.onpointermove = null);
  }

  scroll(event) {
    event.preventDefault();
    event.stopPropagation();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1); // Firefox may count lines
    this.look({ fov: this.view.fov * Math.exp(pixels / 1000) });
  }

  press(event) {
    const { yaw, pitch, fov } = this.view;
    const action = {
      ArrowLeft: () => this.look({ yaw: yaw - TURN }),
      ArrowRight: () => this.look({ yaw: yaw + TURN }),
      ArrowUp: () => this.look({ pitch: pitch + TURN }),
      ArrowDown: () => this.look({ pitch: pitch - TURN }),
      "+": () => this.look({ fov: fov / 1.2 }),
      "-": () => this.look({ fov: fov * 1.2 }),
      0: () => this.look(AHEAD),
      " ": () => this.timeline.toggle(),
      ",": () => this.timeline.step(-1),
      ".": () => this.timeline.step(1),
      f: () => this.toggleFullScreen(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey) return;
    event.stopPropagation(); // ComfyUI has its own uses for these keys
    if (event.target !== this.root && /^(Arrow| )/.test(event.key)) return; // as have sliders and buttons
    event.preventDefault();
    action();
  }

  toggleFullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else this.root.requestFullscreen();
  }
}

registerPanel({ nodeType: "PanoRoamViewer", key: "panoroam_views", size: [480, 280], create: () => new Viewer() });
