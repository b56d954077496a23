// Refine Segmenter's strip. Its buttons only write the node's `redo` text, which is what is saved and run.
import { api } from "../../../scripts/api.js";
import { button, element, registerPanel } from "../panel.js";

const SEEDS = 1e6;
const reports = new Map(); // Refine Sampler's latest, by the name of the cut: {done: [bool], seeds: {segment: seed}}
const strips = new Set();

function hear(report) {
  reports.set(report.cut, report);
  for (const strip of strips) strip.mark();
}

api.addEventListener("panoroam_done", ({ detail }) => hear(detail));
api.addEventListener("executed", ({ detail }) => detail.output?.panoroam_done?.forEach(hear));

class Strip {
  cells = [];

  constructor(node) {
    this.node = node;
    this.redo = node.widgets.find(({ name }) => name === "redo");
    const { callback } = this.redo;
    this.redo.callback = (...given) => {
      callback?.apply(this.redo, given);
      this.mark();
    };
    this.list = element("div", { className: "cells" });
    this.hint = element("div", { className: "hint", textContent: "The segments show here when this node has run." });
    this.summary = element("div", { className: "bar", hidden: true });
    const stage = element("div", { className: "stage" }, this.list, this.hint);
    this.root = element("div", { className: "panoroam-panel panoroam-strip", tabIndex: -1 }, stage, this.summary);
    this.root.dataset.captureWheel = "true";
  }

  show(cuts) {
    this.cells = cuts.flatMap(({ cut, frames, pictures }) =>
      pictures.map((picture, index) => this.cell(cut, index + 1, frames, picture)),
    );
    this.list.replaceChildren(...this.cells.map(({ root }) => root));
    this.hint.hidden = true;
    this.summary.hidden = false;
    strips.add(this);
    this.mark();
  }

  clear() {
    strips.delete(this);
  }

  cell(cut, number, frames, picture) {
    const image = element("img", { src: `data:image/jpeg;base64,${picture}`, alt: "", draggable: false });
    const span = `${(number - 1) * (frames - 1)}–${number * (frames - 1)}`;
    const tag = element("span", { className: "tag" });
    const again = button("Redo", `Redo segment ${number} with a new seed`, () =>
      this.choose(number, Math.floor(Math.random() * SEEDS)),
    );
    const back = button("↶", `Go back to the first take of segment ${number}`, () => this.choose(number));
    const bar = element(
      "div",
      { className: "bar" },
      element("span", { title: "Frames of the result" }, span),
      back,
      again,
    );
    return { cut, number, tag, back, root: element("div", { className: "cell" }, image, tag, bar) };
  }

  /** Segment to seed. Seeds stay text, since they can be too large for a number. */
  seeds() {
    const entries = String(this.redo.value).matchAll(/(\d+)\s*=\s*0*(\d+)/g);
    return new Map([...entries].map(([, number, seed]) => [Number(number), seed]));
  }

  choose(number, seed) {
    const seeds = this.seeds();
    if (seed === undefined) seeds.delete(number);
    else seeds.set(number, seed);
    this.redo.value = [...seeds]
      .sort(([one], [other]) => one - other)
      .map((entry) => entry.join("="))
      .join(", ");
    this.redo.callback(this.redo.value);
    this.node.setDirtyCanvas(true);
  }

  mark() {
    const seeds = this.seeds();
    let finished = 0;
    for (const { cut, number, tag, back, root } of this.cells) {
      const report = reports.get(cut);
      const asAsked = report?.seeds[number] === seeds.get(number);
      const state = !asAsked ? "redo" : report?.done[number - 1] ? "done" : "waiting";
      root.dataset.state = state;
      tag.textContent = `${number} ${{ done: "✓ done", redo: "next run", waiting: "" }[state]}`;
      back.hidden = !seeds.has(number);
      finished += state === "done";
    }
    this.summary.textContent = `${finished} of ${this.cells.length} done`;
  }
}

registerPanel({
  nodeType: "PanoRoamRefineSegmenter",
  key: "panoroam_strip",
  size: [440, 220],
  create: (node) => new Strip(node),
});
