// The Trajectory Editor: its controls, and what it shows of the draft and the scene.

import { onGesture } from "./canvas.js";
import { Draft } from "./draft.js";
import { levelled, moved, scaled, thinned } from "./edits.js";
import { build, coloursOf, make } from "./layout.js";
import { cutUp, shape } from "./omniroam.js";
import { Panorama } from "./panorama.js";
import { decode, format, parse } from "./path.js";
import { Plan } from "./plan.js";
import { NEAR } from "./room.js";
import { fetchPath, fetchScene, NO_SCENE } from "./scene.js";
import { clamp, curve, distance, least, lengthOf, resample } from "./spline.js";
import { View } from "./view.js";

const STEP = 0.01; // metres between the places that are checked
const [FEWEST_STEPS, MOST_STEPS] = [200, 4000];
const AHEAD = 0.3; // metres each way, over which the heading is taken
const NUDGE = 0.05; // metres for an arrow key
const ARROWS = { ArrowUp: [1, 0, 0], ArrowDown: [-1, 0, 0], ArrowLeft: [0, 0, -1], ArrowRight: [0, 0, 1] };
const INPUTS = ["trajectory", "surface", "panorama"];

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const OFF_CAMERA = 0.05; // metres

export class Editor {
  scene = NO_SCENE;
  #start = null; // the connected trajectory, as of the last run
  #keys = {};
  #walk = { line: [], states: [] };
  #glance = [0, -0.15]; // radians that the view is turned from the heading, and up
  #refusal = ""; // of the last import
  #stale = false;

  constructor(host) {
    this.host = host;
    this.undrawn = parse(host.undrawn);
    this.draft = new Draft((finished) => this.#changed(finished));
    Object.assign(this, build());
    this.plan = new Plan(this.parts.plan, this.draft);
    this.panorama = new Panorama(this.parts.panorama, this.draft);
    this.view = new View(this.parts.view);
    this.#listenToControls();
    this.#listenToPointerAndKeys();
    const sizes = new ResizeObserver(() => this.refresh());
    for (const name of ["plan", "view"]) sizes.observe(this.parts[name]);
    this.#fit();
  }

  /** Take the widget's value. */
  open(value) {
    const text = typeof value === "string" ? value : "";
    if (text === this.draft.text) return;
    this.draft.open(text);
    this.#fit();
  }

  /** Fetch the files that a run named. They are gone once ComfyUI has restarted. */
  async show({ scene, start }) {
    const before = this.#keys;
    if (scene === before.scene && start === before.start) return;
    const keys = (this.#keys = { scene, start });
    const fetched = async (name, fetcher) => {
      const address = (suffix) => this.host.address(keys[name], suffix);
      try {
        return address("") ? await fetcher(address) : null;
      } catch {
        keys[name] = null; // so that the next run fetches it again
        return null;
      }
    };
    const found = await Promise.all([fetched("scene", fetchScene), fetched("start", fetchPath)]);
    if (keys !== this.#keys) return;
    [this.scene, this.#start] = [found[0] ?? NO_SCENE, found[1]];
    this.#fit();
  }

  refresh() {
    this.draft.follow(this.host.isConnected("trajectory") ? this.#start : this.undrawn);
    if (this.#stale) return;
    this.#stale = true;
    requestAnimationFrame(() => {
      this.#stale = false;
      this.#draw();
    });
  }

  #fit() {
    this.refresh();
    this.plan.fit(this.scene.bounds);
  }

  #changed(finished) {
    this.#refusal = "";
    if (finished) this.host.store(this.draft.text);
    this.refresh();
  }

  #listenToControls() {
    const { draft, parts } = this;
    const replace = (text) => {
      draft.replace(text);
      this.#fit();
    };
    const clicks = {
      load: () => this.host.runAlone(),
      reset: () => replace(""),
      undo: () => draft.undo(),
      redo: () => draft.redo(),
      remove: () => draft.remove(draft.selected),
      import: () => parts.file.click(),
      export: () => this.#export(),
      fit: () => this.#fit(),
      enlarge: () => (document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen()),
    };
    const changes = {
      presets: ({ value }) => replace(format(thinned(shape(value)))),
      closed: ({ checked }) => draft.apply({ ...draft.editable, closed: checked }),
      length: ({ valueAsNumber }) => valueAsNumber > 0 && draft.apply(scaled(draft.editable, valueAsNumber)),
      height: ({ valueAsNumber }) => this.#setHeight(valueAsNumber - this.scene.floor),
      level: ({ checked }) => checked && this.#setHeight(this.#height),
      file: async ({ files: [file] }) => {
        try {
          replace(format(parse(decode(await file.arrayBuffer()))));
        } catch (error) {
          this.#refusal = `${file.name} is not a path: ${error.message}.`;
        }
        parts.file.value = "";
      },
    };
    for (const [name, action] of Object.entries(clicks)) parts[name].addEventListener("click", action);
    for (const [name, action] of Object.entries(changes)) {
      parts[name].addEventListener("change", async () => {
        await action(parts[name]);
        parts.presets.value = "";
        if (parts[name].type !== "number") parts.keys.focus({ preventScroll: true });
        this.refresh();
      });
    }
    parts.level.checked = true;
    parts.scrubber.addEventListener("input", () => draft.select(-1));
  }

  #listenToPointerAndKeys() {
    const { element, parts } = this;
    const takeKeys = (event) => event.target.closest("canvas, button") && parts.keys.focus({ preventScroll: true });
    // Captured, so that a number being typed takes effect before the press selects another point.
    element.addEventListener("pointerdown", takeKeys, { capture: true });
    element.addEventListener("mousedown", (event) => event.target.closest("canvas, button") && event.preventDefault());
    element.addEventListener("keydown", (event) => {
      const action = event.target.type !== "number" && this.#actionFor(event);
      if (!action) return;
      event.preventDefault();
      event.stopPropagation();
      action();
    });
    const drag = (_, [right, down]) => {
      const perPixel = 2 / parts.view.clientWidth;
      this.#glance = [this.#glance[0] - right * perPixel, clamp(this.#glance[1] + down * perPixel, -1.5, 1.5)];
      this.refresh();
    };
    onGesture(parts.view, () => ({ drag }));
  }

  #actionFor({ key, ctrlKey, metaKey, shiftKey }) {
    const { draft } = this;
    if (ctrlKey || metaKey) {
      return { z: () => (shiftKey ? draft.redo() : draft.undo()), y: () => draft.redo() }[key.toLowerCase()];
    }
    const point = draft.editable?.points[draft.selected];
    if (key === "Delete" || key === "Backspace") return () => point && draft.remove(draft.selected);
    if (!point || !(key in ARROWS)) return null;
    return () =>
      draft.apply(
        moved(
          draft.editable,
          draft.selected,
          point.map((value, axis) => value + NUDGE * ARROWS[key][axis]),
        ),
      );
  }

  /** The y of the selected point, or of the first. */
  get #height() {
    return this.draft.editable.points[Math.max(this.draft.selected, 0)][1];
  }

  #setHeight(y) {
    const { editable, selected } = this.draft;
    if (this.parts.level.checked) this.draft.apply(levelled(editable, y));
    else this.draft.apply(moved(editable, selected, editable.points[selected].with(1, y)));
  }

  #export() {
    const href = URL.createObjectURL(new Blob([format(this.draft.path), "\n"], { type: "application/json" }));
    make("a", { href, download: "path.json" }).click();
    URL.revokeObjectURL(href);
  }

  /** The path in fine steps, each with what it meets. Kept until the path or the scene changes. */
  #measure() {
    const [{ path }, { room }] = [this.draft, this.scene];
    if (path === this.#walk.path && room === this.#walk.room) return this.#walk;
    const exact = path ? curve(path) : [];
    const metres = lengthOf(exact) ?? 0;
    const line = path ? resample(exact, clamp(Math.ceil(metres / STEP), FEWEST_STEPS, MOST_STEPS)) : [];
    if (path?.points.some((point) => point[1] !== path.points[0][1])) this.parts.level.checked = false;
    return (this.#walk = { path, room, exact, metres, line, states: room?.judge(line) ?? line.map(() => "clear") });
  }

  /** Where the view is from: the selected point, or else the scrubber's. */
  #pose({ line, metres }) {
    if (!line.length) return {};
    const [{ scrubber }, last] = [this.parts, line.length - 1];
    const point = this.draft.editable.points[this.draft.selected];
    if (point) scrubber.value = least(line, (other) => distance(point, other))[0] / last;
    const [at, steps] = [Math.round(scrubber.valueAsNumber * last), Math.ceil((AHEAD / metres) * last)];
    const [from, to] = [line[Math.max(at - steps, 0)], line[Math.min(at + steps, last)]];
    return { eye: line[at], heading: Math.atan2(to[2] - from[2], to[0] - from[0]) + this.#glance[0] };
  }

  /** The worst that there is to say, and its kind. */
  #verdict({ line, states }) {
    const { draft, host, scene } = this;
    if (this.#refusal) return ["blocked", this.#refusal];
    if (draft.fault) return ["blocked", `The saved path cannot be read: ${draft.fault}. Press Reset.`];
    if (!draft.path) return ["waiting", "Press Load scene to see the connected path, or click to draw your own."];
    if (!scene.room && host.isConnected("surface")) return ["waiting", "Press Load scene to see the room."];
    if (!scene.panorama && host.isConnected("panorama")) return ["waiting", "Press Load scene to see the panorama."];
    if (host.makesVideo() && distance(line[0], [0, 0, 0]) > OFF_CAMERA) {
      return ["near", "A video starts at the camera, so this path will be moved. Drag its first point back there."];
    }
    if (!scene.room) return ["clear", "Connect a surface to see walls and collisions."];
    const share = (state) => states.filter((other) => other === state).length / states.length;
    const metres = (state) => `${Math.max(share(state) * this.#walk.metres, 0.1).toFixed(1)} m`;
    if (share("blocked") === 1) return ["blocked", "No part of the path is in sight of the panorama's camera."];
    if (share("blocked")) {
      const [x, , z] = line[states.indexOf("blocked")];
      const where = `${Math.abs(x).toFixed(1)} m ${x < 0 ? "back" : "ahead"}, ${Math.abs(z).toFixed(1)} m ${z < 0 ? "left" : "right"}`;
      return ["blocked", `The path goes through a surface ${where}.`];
    }
    if (share("unseen")) return ["near", `${metres("unseen")} of the path is out of the panorama's sight.`];
    if (share("near")) return ["near", `${metres("near")} of the path is within ${NEAR} m of something.`];
    if (host.isOutdated()) return ["waiting", "The inputs have changed. Press Load scene to see them."];
    return [
      "clear",
      draft.text.trim() || !host.isConnected("trajectory") ? "The path is clear." : "The connected path is clear.",
    ];
  }

  #figures({ exact }) {
    if (!exact.length) return "";
    const cut = cutUp(exact, ...this.host.speeds());
    if (!cut) return "Too long for OmniRoam";
    return `OmniRoam: speed ${cut.speed.toFixed(1)}, ${counted(cut.clips, "clip")}, ${counted(cut.segments, "segment")}`;
  }

  #updateControls(walk) {
    const { draft, parts, scene } = this;
    const { editable } = draft;
    const enabled = {
      load: INPUTS.some((input) => this.host.isConnected(input)),
      reset: draft.text,
      undo: draft.past.length,
      redo: draft.future.length,
      remove: draft.selected >= 0 && editable.points.length > 2,
      height: editable && (parts.level.checked || draft.selected >= 0),
      ...Object.fromEntries(["export", "closed", "length", "level", "scrubber"].map((name) => [name, editable])),
    };
    for (const [name, on] of Object.entries(enabled)) parts[name].disabled = !on;
    parts.closed.checked = Boolean(editable?.closed);
    for (const [name, value] of Object.entries({
      length: walk.metres,
      height: editable && this.#height + scene.floor,
    })) {
      if (parts[name] !== document.activeElement) parts[name].value = editable ? value.toFixed(2) : "";
    }
    [this.element.dataset.state, parts.status.textContent] = this.#verdict(walk);
    parts.figures.textContent = this.#figures(walk);
    this.element.dataset.shows = scene.room ? "room" : scene.panorama ? "panorama" : "grid";
  }

  #draw() {
    const walk = this.#measure();
    this.#updateControls(walk);
    const sight = { scene: this.scene, colours: coloursOf(this.element), ...walk, ...this.#pose(walk) };
    this.plan.draw(sight);
    if (this.scene.panorama) this.panorama.draw(sight);
    if (this.scene.room) this.view.draw(this.scene, sight.eye ?? [0, 0, 0], [sight.heading ?? 0, this.#glance[1]]);
  }
}
