// Joins the Trajectory Editor to ComfyUI. Nothing under editor/ knows the host.
// Its modules end in .js, though ComfyUI then loads each at start, because only those are never served from a cache.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { Editor } from "./editor/editor.js";
import { handOver } from "./panel.js";

const [MIN_WIDTH, MIN_HEIGHT] = [760, 470];
const KEY = /^[0-9a-f]{32}$/;

const SAMPLERS = ["PanoRoamPreviewSampler", "PanoRoamRealtimePreviewer", "PanoRoamWalkConditioning"];

const editors = new WeakMap(); // by node
const madeFrom = new WeakMap(); // by node: its `upstream` at the last run

const valueOf = (node, name) => node?.widgets?.find((widget) => widget.name === name)?.value;
const fedBy = (node, type) => (node?.graph && node.getOutputNodes(0)?.find((next) => next.type === type)) || null;

const keysOf = (output) => ({ scene: output.editor_scene[0], start: output.editor_start[0] });

/** Text that changes with any setting or link before the node. */
function upstream(node) {
  const found = new Set([node]);
  for (const next of found) next?.inputs?.forEach((_, slot) => found.add(next.graph && next.getInputNode(slot)));
  const settings = (other) => other.widgets?.filter((w) => w.serialize !== false && w.name[0] !== "$").map((w) => w.value);
  return JSON.stringify([...found].slice(1).map((other) => other && [other.id, other.mode, settings(other)]));
}

function receive(node, output) {
  if (!editors.has(node) || !output?.editor_scene) return;
  madeFrom.set(node, upstream(node));
  // Kept in the workflow, so that the plan is still there when the page is reloaded.
  editors.get(node).show((node.properties.shown = keysOf(output)));
  editors.get(node).refresh();
}

function hostFor(node, name, { subfolder, undrawn }) {
  let hear;
  const deafen = () => api.removeEventListener("executed", hear);
  after(node, "onRemoved", deafen);
  return {
    undrawn,
    isOutdated: () => madeFrom.has(node) && madeFrom.get(node) !== upstream(node),
    makesVideo: () => SAMPLERS.some((type) => fedBy(node, type)),
    // Keys are saved in the workflow, so they are not trusted to be more than a name.
    address: (key, suffix) =>
      KEY.test(key) && api.apiURL(`/view?${new URLSearchParams({ type: "temp", subfolder, filename: key + suffix })}`),
    isConnected: (input) => Boolean(node.graph) && node.isInputConnected(node.findInputSlot(input)),
    speeds() {
      const sampler = fedBy(node, "PanoRoamPreviewSampler");
      const segmenter = fedBy(sampler, "PanoRoamRefineSegmenter");
      return [valueOf(sampler, "speed"), valueOf(segmenter, "final_speed"), valueOf(segmenter, "segments")];
    },
    store(text) {
      node.widgets.find((widget) => widget.name === name).value = text;
      app.extensionManager.workflow.activeWorkflow?.changeTracker?.captureCanvasState?.();
    },
    runAlone() {
      // Newer frontends drop a result that comes before the answer to queueing it, as a cached one can.
      deafen();
      hear = ({ detail }) => {
        if (!detail.output?.editor_scene || detail.node.split(":").at(-1) !== String(node.id)) return;
        deafen();
        receive(node, detail.output);
      };
      api.addEventListener("executed", hear);
      app.canvas.selectItems([node]);
      return app.extensionManager.command.execute("Comfy.QueueSelectedOutputNodes");
    },
  };
}

/** Call `listener` after whatever the node already does on that event. */
function after(node, event, listener) {
  const earlier = node[event];
  node[event] = function (...values) {
    const result = earlier?.apply(this, values);
    listener(...values);
    return result;
  };
}

function pathWidget(node, name, [, options]) {
  const editor = new Editor(hostFor(node, name, options));
  editors.set(node, editor);
  const widget = node.addDOMWidget(name, "PANOROAM_PATH", editor.element, {
    getValue: () => editor.draft.text,
    setValue: (text) => editor.open(text),
    getMinHeight: () => MIN_HEIGHT,
    hideOnZoom: false,
    socketless: true,
  });
  after(node, "onExecuted", (output) => receive(node, output));
  after(node, "onRemoved", () => handOver(node, (owner) => editors.get(owner)?.element));
  after(node, "onConfigure", () => editor.show(node.properties.shown ?? {}));
  after(node, "onConnectionsChange", () => queueMicrotask(() => editor.refresh()));
  return { widget, minWidth: MIN_WIDTH, minHeight: MIN_HEIGHT };
}

function refreshAll() {
  for (const node of app.canvas?.graph?.nodes ?? []) editors.get(node)?.refresh();
}

app.registerExtension({
  name: "PanoRoam.TrajectoryEditor",
  getCustomWidgets: () => ({ PANOROAM_PATH: pathWidget }),
  setup() {
    const href = new URL("editor/editor.css", import.meta.url);
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
    api.addEventListener("graphChanged", refreshAll); // a sampler's speed may have changed
    new MutationObserver(refreshAll).observe(document.documentElement, { attributes: true }); // or the theme
  },
  // After ComfyUI's own undo, which may go back to before the run. Saving the keys here would be a new change to undo.
  onNodeOutputsUpdated(outputs) {
    for (const node of app.graph?.nodes ?? []) {
      if (outputs[node.id]?.editor_scene) editors.get(node)?.show(keysOf(outputs[node.id]));
    }
  },
});
