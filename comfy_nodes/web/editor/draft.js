// The path being edited, and its history. The text is the whole state: it is what is saved, and what Python reads.

import { MAX_HANDLES, removed, thinned } from "./edits.js";
import { format, parse, tidy } from "./path.js";

export class Draft {
  text = ""; // while it is empty, `start` is walked
  start = null;
  path = null; // what is walked, if that is known
  editable = null; // the same, or for a path of very many points, nearly the same through few
  fault = ""; // why the text cannot be read
  selected = -1;
  past = [];
  future = [];
  #settled = ""; // the text before the gesture that is under way

  /** `onChange` is told whether the change is finished. */
  constructor(onChange) {
    this.onChange = onChange;
  }

  #read() {
    try {
      [this.path, this.fault] = [this.text.trim() ? parse(this.text) : this.start, ""];
    } catch (error) {
      [this.path, this.fault] = [null, error.message];
    }
    const { path } = this;
    const dense = path && (path === this.start || path.timing === "frames" || path.points.length > MAX_HANDLES);
    this.editable = dense ? thinned(path) : path;
    if (this.selected >= (this.editable?.points.length ?? 0)) this.selected = -1;
  }

  /** Take a text from outside, as when a workflow is opened. */
  open(text) {
    this.text = this.#settled = text;
    this.#read();
  }

  follow(start) {
    if (start === this.start) return;
    this.start = start;
    this.#read();
  }

  /** One step of a gesture. A path that Python would refuse, or that loses a point in tidying, is ignored. */
  propose(path) {
    if (path.points.length > MAX_HANDLES) return false;
    const text = format(tidy(path));
    try {
      if (parse(text).points.length !== path.points.length) return false;
    } catch {
      return false;
    }
    this.text = text;
    this.#read();
    this.onChange(false);
    return true;
  }

  /** End the gesture, as one step to undo. */
  settle() {
    if (this.text !== this.#settled) {
      this.past.push(this.#settled);
      [this.#settled, this.future] = [this.text, []];
    }
    this.onChange(true);
  }

  apply(path) {
    this.propose(tidy(path));
    this.settle();
  }

  select(index) {
    this.selected = index;
    this.onChange(false);
  }

  remove(index) {
    this.selected = -1;
    this.apply(removed(this.editable, index));
  }

  replace(text) {
    [this.text, this.selected] = [text, -1];
    this.#read();
    this.settle();
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.text);
    this.selected = -1;
    this.open(from.pop());
    this.onChange(true);
  }

  undo() {
    this.#travel(this.past, this.future);
  }

  redo() {
    this.#travel(this.future, this.past);
  }
}
