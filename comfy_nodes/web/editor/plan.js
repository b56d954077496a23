// The floor plan: forward is up.

import { label, placeOf, stroke } from "./canvas.js";
import { Pane } from "./pane.js";
import { clamp } from "./spline.js";

const BARE = [
  [-2, -2.5],
  [3, 2.5],
]; // metres on show where there is no scene
const [SMALLEST, LARGEST] = [0.02, 2000]; // pixels to a metre
const CELLS = 160; // along each side of the map of free space
const GRID_GAP = 36; // pixels, at least
const CONE = 0.6; // radians to each side of where the view looks

export class Plan extends Pane {
  seam = Infinity;
  #centre = [0, 0];
  #span = [5, 5]; // metres that must fit, forward and across
  #free = {};

  constructor(canvas, draft) {
    super(canvas, draft);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      event.stopPropagation();
      this.#zoom(placeOf(event, canvas), Math.exp(-clamp(event.deltaY, -100, 100) / 500));
      draft.onChange(false);
    });
  }

  /** Bring the scene and the whole path into view. */
  fit(bounds) {
    const around = (this.draft.editable?.points ?? []).flatMap(([x, , z]) => [
      [x - 0.4, z - 0.4],
      [x + 0.4, z + 0.4],
    ]);
    const places = [...(bounds ?? BARE), ...around];
    const [low, high] = [Math.min, Math.max].map((most) =>
      [0, 1].map((axis) => most(...places.map((place) => place[axis]))),
    );
    this.#centre = low.map((value, axis) => (value + high[axis]) / 2);
    this.#span = low.map((value, axis) => high[axis] - value);
  }

  get scale() {
    return Math.min(this.size[1] / this.#span[0], this.size[0] / this.#span[1]);
  }

  toScreen([x, , z]) {
    const { size, scale } = this;
    return [size[0] / 2 + (z - this.#centre[1]) * scale, size[1] / 2 - (x - this.#centre[0]) * scale];
  }

  toFloor([u, v]) {
    const { size, scale } = this;
    return [this.#centre[0] - (v - size[1] / 2) / scale, this.#centre[1] + (u - size[0] / 2) / scale];
  }

  pan([right, down]) {
    this.#centre = [this.#centre[0] + down / this.scale, this.#centre[1] - right / this.scale];
  }

  #zoom(place, factor) {
    const [x, z] = this.toFloor(place);
    const allowed = clamp(this.scale * factor, SMALLEST, LARGEST) / this.scale;
    this.#span = this.#span.map((metres) => metres / allowed);
    this.pan(this.toScreen([x, 0, z]).map((value, axis) => place[axis] - value));
  }

  /** Left, top, width and height on screen, of the floor between two corners. */
  #rectangle([back, left], [front, right]) {
    return [...this.toScreen([front, 0, left]), (right - left) * this.scale, (front - back) * this.scale];
  }

  /** A picture, over the scene's bounds, of where there is room for a camera at height y. */
  #freeSpace({ room, bounds: [low, high] }, y, colour) {
    if (this.#free.room === room && this.#free.y === y) return this.#free.picture;
    const picture = new OffscreenCanvas(CELLS, CELLS);
    const context = Object.assign(picture.getContext("2d"), { fillStyle: colour });
    const along = (axis, cell) => low[axis] + ((cell + 0.5) / CELLS) * (high[axis] - low[axis]);
    for (let row = 0; row < CELLS; row++) {
      for (let column = 0; column < CELLS; column++) {
        if (room.isRoomy(along(0, row), y, along(1, column))) context.fillRect(column, CELLS - 1 - row, 1, 1);
      }
    }
    this.#free = { room, y, picture };
    return picture;
  }

  #drawGrid(context, colours) {
    const [width, height] = this.size;
    const decade = 10 ** Math.floor(Math.log10(GRID_GAP / this.scale));
    const step = decade * [1, 5, 10].find((times) => times * decade * this.scale >= GRID_GAP);
    const [[front, left], [back, right]] = [this.toFloor([0, 0]), this.toFloor(this.size)];
    const marks = (from, to) =>
      Array.from({ length: (to - from) / step + 1 }, (_, n) => (Math.ceil(from / step) + n) * step);
    const name = (metres) => `${Number(metres.toPrecision(6))}${metres ? "" : " m"}`;
    for (const x of marks(back, front)) {
      const [, v] = this.toScreen([x, 0, 0]);
      stroke(
        context,
        [
          [0, v],
          [width, v],
        ],
        colours.grid,
        x ? 0.5 : 1.2,
      );
      if (v < height - 20) label(context, name(x), [13, v], colours);
    }
    for (const z of marks(left, right)) {
      const [u] = this.toScreen([0, 0, z]);
      stroke(
        context,
        [
          [u, 0],
          [u, height],
        ],
        colours.grid,
        z ? 0.5 : 1.2,
      );
      if (u > 20) label(context, name(z), [u, height - 8], colours);
    }
  }

  #drawObjects(context, objects, colours) {
    const taken = []; // places of labels, with their widths
    for (const { box } of objects) {
      Object.assign(context, { strokeStyle: colours.ink, lineWidth: 0.7 });
      context.strokeRect(...this.#rectangle(...box.map(([x, , z]) => [x, z])));
    }
    for (const { name, box } of objects) {
      const [x, y] = this.toScreen(box[0].map((value, axis) => (value + box[1][axis]) / 2));
      const text = name.length > 24 ? `${name.slice(0, 23)}…` : name;
      const { width } = context.measureText(text);
      if (taken.some(([u, v, other]) => Math.abs(u - x) < (width + other) / 2 && Math.abs(v - y) < 12)) continue;
      taken.push([x, y, width]);
      label(context, text, [x, y], colours);
    }
  }

  drawFloor(context, { scene, colours, eye, heading }) {
    if (scene.room) {
      const { editable, selected } = this.draft;
      const y = editable?.points[Math.max(selected, 0)][1] ?? 0;
      const place = this.#rectangle(...scene.bounds);
      Object.assign(context, { globalAlpha: 0.6 }).drawImage(scene.plan, ...place);
      Object.assign(context, { globalAlpha: 0.3 }).drawImage(this.#freeSpace(scene, y, colours.free), ...place);
      context.globalAlpha = 1;
      for (const wall of scene.room.walls())
        stroke(
          context,
          wall.map((point) => this.toScreen(point)),
          colours.ink,
          3,
        );
    }
    this.#drawGrid(context, colours);
    this.#drawObjects(context, scene.objects, colours);
    if (eye && scene.room) {
      const [x, y] = this.toScreen(eye);
      const cone = new Path2D();
      cone.moveTo(x, y);
      cone.arc(x, y, 36, heading - Math.PI / 2 - CONE, heading - Math.PI / 2 + CONE);
      Object.assign(context, { fillStyle: colours.ink, globalAlpha: 0.3 }).fill(cone);
      context.globalAlpha = 1;
    }
  }
}
