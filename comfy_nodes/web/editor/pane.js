// A picture of the floor with the path on it, to edit. A subclass says how the floor lies in the picture:
// toScreen(point), toFloor(place), pan(step), seam and drawFloor(context, sight).

import { begin, disc, onGesture, placeOf, stroke } from "./canvas.js";
import { inserted, moved, placeFor } from "./edits.js";
import { makePath } from "./path.js";
import { least, spans } from "./spline.js";

const REACH = 10; // pixels within which a point, the path or the camera is hit
const CAMERA = [0, 0, 0];

export class Pane {
  size = [1, 1]; // as last drawn

  constructor(canvas, draft) {
    Object.assign(this, { canvas, draft });
    onGesture(canvas, (place) => this.#press(place));
    canvas.addEventListener("pointermove", (event) => {
      canvas.style.cursor = this.#handleAt(placeOf(event, canvas)) < 0 ? "" : "grab";
    });
    canvas.addEventListener("contextmenu", (event) => {
      event.preventDefault();
      event.stopPropagation();
      const index = this.#handleAt(placeOf(event, canvas));
      if (index >= 0) draft.remove(index);
    });
  }

  #gap(point, [x, y]) {
    const [u, v] = this.toScreen(point);
    return Math.hypot(u - x, v - y);
  }

  #handleAt(place) {
    const [index, gap] = least(this.draft.editable?.points ?? [], (point) => this.#gap(point, place));
    return gap < REACH ? index : -1;
  }

  /** The point at height y over a place. The first point is drawn to the camera, where videos start. */
  #pointAt(place, y, snap = false) {
    const [x, z] = snap && this.#gap(CAMERA, place) < REACH ? [0, 0] : this.toFloor(place);
    return [x, y, z];
  }

  /** The index and the height of a new point on the path under a place, if the path is there. */
  #onPath(place) {
    const pieces = this.draft.editable ? spans(this.draft.editable) : [];
    const nearest = pieces.map((piece) => least(piece, (point) => this.#gap(point, place)));
    const [span, gap] = least(nearest, ([, pixels]) => pixels);
    return gap < REACH / 2 ? [span + 1, pieces[span][nearest[span][0]][1]] : null;
  }

  #insert(index, point) {
    if (!this.draft.propose(inserted(this.draft.editable, index, point))) return false;
    this.draft.select(index);
    return true;
  }

  #add(place) {
    const path = this.draft.editable;
    if (!path) return this.draft.propose(makePath([CAMERA, this.#pointAt(place, 0)]));
    const index = placeFor(path, this.#pointAt(place, 0));
    return this.#insert(index, this.#pointAt(place, path.points[index - 1][1]));
  }

  #press(place) {
    const { draft } = this;
    const end = () => draft.settle();
    let index = this.#handleAt(place);
    if (index < 0) {
      const onPath = this.#onPath(place);
      if (!onPath || !this.#insert(onPath[0], this.#pointAt(place, onPath[1]))) {
        const drag = (_, step) => {
          this.pan(step);
          draft.onChange(false);
        };
        return { drag, click: () => this.#add(place), end };
      }
      [index] = onPath;
    }
    draft.select(index);
    const [path, point] = [draft.editable, draft.editable.points[index]];
    const grip = this.toScreen(point).map((value, axis) => value - place[axis]);
    const drag = ([x, y]) =>
      draft.propose(moved(path, index, this.#pointAt([x + grip[0], y + grip[1]], point[1], !index)));
    return { drag, end };
  }

  /** `sight` is the editor's { scene, colours, line, states, eye, heading }. */
  draw(sight) {
    const context = begin(this.canvas);
    if (!context) return;
    const { colours, line, states, eye } = sight;
    this.size = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.drawFloor(context, sight);
    const places = line.map((point) => this.toScreen(point));
    stroke(context, places, colours.shadow, 5.5, this.seam);
    for (let first = 0, end = 1; first < places.length; end++) {
      if (states[end] === states[first]) continue;
      context.setLineDash(states[first] === "unseen" ? [5, 4] : []);
      const piece = places.slice(Math.max(first - 1, 0), end + 1);
      stroke(context, piece, colours[states[first]], 3, this.seam);
      // A short collision would be lost under a handle.
      if (states[first] === "blocked")
        disc(context, piece[0], 12, `color-mix(in srgb, ${colours.blocked} 35%, transparent)`, colours.blocked);
      first = end;
    }
    context.setLineDash([]);
    for (const lookout of this.draft.path?.lookouts ?? [])
      disc(context, this.toScreen(lookout), 2.5, colours.ink, colours.shadow);
    if (eye) disc(context, this.toScreen(eye), 9, "transparent", colours.ink);
    this.draft.editable?.points.forEach((point, index) => {
      const chosen = index === this.draft.selected;
      disc(
        context,
        this.toScreen(point),
        chosen || !index ? 6 : 4.5,
        chosen ? colours.clear : index ? "white" : colours.free,
        colours.shadow,
      );
    });
  }
}
