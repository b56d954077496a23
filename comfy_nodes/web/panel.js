// A widget that shows a node's result. It has no value, so it is in neither the workflow nor the prompt.
import { app } from "../../scripts/app.js";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, title, onclick) {
  return element("button", { type: "button", textContent: text, title, ariaLabel: title, onclick });
}

/** If another node takes a removed one's id at once, as when a graph is loaded, Nodes 2.0 keeps the old element. */
export function handOver(node, elementOf) {
  requestAnimationFrame(() => {
    const [old, heir] = [node, app.canvas.graph.getNodeById(node.id)].map(elementOf);
    if (old.isConnected && heir && !heir.isConnected) old.replaceWith(heir);
  });
}

function findNode(locator) {
  const [id, subgraph] = locator.split(":").reverse();
  return (subgraph ? app.rootGraph.subgraphs.get(subgraph) : app.rootGraph)?.getNodeById(id);
}

/** `create(node)` gives `{root, show(results), clear()}`; the results are the list under `key` in the node's `ui`. */
export function registerPanel({ nodeType, key, size: [width, height], create }) {
  const panels = new WeakMap();
  const live = new Set(); // of nodes
  app.registerExtension({
    name: nodeType,
    nodeCreated(node) {
      if (node.comfyClass !== nodeType) return;
      const panel = create(node);
      panel.root.style.minHeight = `${height}px`;
      const options = { serialize: false, hideOnZoom: false, getMinHeight: () => height + 20 }; // with its margins
      const widget = node.addDOMWidget(key, key, panel.root, options);
      widget.serialize = false;
      node.setSize([Math.max(node.size[0], width), node.computeSize()[1]]);

      let shown;
      const update = (output) => {
        const results = JSON.stringify(output?.[key]);
        if (results && results !== shown) panel.show(output[key]); // a cached node sends its result again
        shown = results ?? shown;
      };
      live.add(node);
      panels.set(node, { root: panel.root, update });
      const { onExecuted, onRemoved } = node;
      node.onExecuted = function (output) {
        onExecuted?.call(this, output);
        update(output);
      };
      node.onRemoved = function () {
        onRemoved?.call(this);
        live.delete(node);
        shown = undefined;
        panel.clear();
        handOver(node, (owner) => panels.get(owner)?.root);
      };
    },
    // Clearing a graph does not tell the nodes in its subgraphs.
    beforeConfigureGraph() {
      for (const node of live) if (node.graph && node.graph !== app.rootGraph) node.onRemoved();
    },
    // After an undo or a change of tab, when the nodes have been made anew.
    onNodeOutputsUpdated(outputs) {
      for (const [locator, output] of Object.entries(outputs)) panels.get(findNode(locator))?.update(output);
    },
  });
}

document.head.append(element("link", { rel: "stylesheet", href: new URL("panel.css", import.meta.url) }));
