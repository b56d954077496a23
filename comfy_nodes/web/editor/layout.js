// The editor's elements. Text only ever enters them as text.

import { SHAPES } from "./omniroam.js";
import { NEAR } from "./room.js";

const HINT = "Click to add a point, drag to move it, right-click to delete it.";
const LEGEND = {
  free: ["room to move", "At the height of the path."],
  near: ["close", `Within ${NEAR} m of something, or of what it hides.`],
  unseen: ["out of sight", "Behind something. The panorama does not say what is there."],
  blocked: ["collision", "Through a surface."],
  lookout: ["lookout", "Where the planner also has holes filled from. Edits keep them; a preset drops them."],
};

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** The root element, and those that the editor works with, by name. */
export function build() {
  const parts = {};
  const part = (name, tag, properties, ...children) =>
    (parts[name] = make(tag, { className: name, ...properties }, ...children));
  const row = (className, ...children) => make("div", { className }, ...children);
  const button = (name, text, title) => part(name, "button", { type: "button", title }, text);
  const tick = (name, text, title) => make("label", { title }, part(name, "input", { type: "checkbox" }), text);
  const metres = (name, text, title, step) =>
    make("label", { title }, text, part(name, "input", { type: "number", step }), "m");
  const canvas = (name, ariaLabel) => row(`frame ${name}-frame`, part(name, "canvas", { ariaLabel }));
  const option = (value, text) => make("option", { value }, text);

  const shapes = Object.keys(SHAPES).map((name) => option(name, name.replace("_", " ")));
  const element = row(
    "panoroam-editor",
    row(
      "bar",
      button("load", "Load scene", "Run the graph as far as this node, and no further."),
      part("presets", "select", { ariaLabel: "Presets" }, option("", "Presets…"), ...shapes),
      button("reset", "Reset", "Drop the edits, and follow the connected trajectory again."),
      button("undo", "Undo", "Ctrl+Z"),
      button("redo", "Redo", "Ctrl+Y"),
      button("remove", "Delete point", "Delete, or a right click"),
      row("gap"),
      button("import", "Import", "Open a path.json."),
      button("export", "Export", "Download this path as path.json."),
      button("fit", "Fit", "Bring the scene and the whole path into the plan."),
      button("enlarge", "Full screen", "Esc leaves it."),
    ),
    row(
      "panes",
      canvas("plan", "Floor plan"),
      row("side", canvas("panorama", "Panorama"), canvas("view", "View from the path")),
    ),
    row(
      "bar",
      tick("closed", "Loop", "Return to the first point."),
      metres("length", "Length", "Changing it grows or shrinks the path about its first point.", 0.1),
      metres("height", "Height", "Above the floor.", 0.05),
      tick("level", "all points", "Otherwise the height is that of the selected point."),
      part("scrubber", "input", {
        type: "range",
        min: 0,
        max: 1,
        step: 0.001,
        value: 0,
        ariaLabel: "Place on the path",
      }),
    ),
    row("bar", part("status", "div", { role: "status" }), part("figures", "div")),
    row(
      "bar quiet",
      row("gap", HINT),
      part(
        "legend",
        "div",
        {},
        ...Object.entries(LEGEND).map(([name, [text, title]]) => make("span", { className: name, title }, text)),
      ),
    ),
    // While an input has the focus, ComfyUI leaves Delete and Ctrl+Z alone.
    part("keys", "input", { readOnly: true, ariaLabel: "Path: Delete, arrow keys, Ctrl+Z" }),
    part("file", "input", { type: "file", accept: ".json,application/json", hidden: true }),
  );
  element.dataset.captureWheel = "true";
  return { element, parts };
}

const COLOURS = ["ink", "paper", "grid", "shadow", "clear", "near", "unseen", "blocked", "free"];

export function coloursOf(element) {
  const style = getComputedStyle(element);
  return Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--path-${name}`)]));
}
