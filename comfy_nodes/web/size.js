// Restoring a dynamic combo shrinks its node to the least height, which leaves no room for its notes and pictures.
import { app } from "../../scripts/app.js";

let heights = new Map();

app.registerExtension({
  name: "PanoRoamSize",
  beforeConfigureGraph({ nodes = [] }) {
    heights = new Map(nodes.map(({ id, size }) => [String(id), size?.[1]]));
  },
  afterConfigureGraph() {
    for (const node of app.rootGraph.nodes) {
      const height = heights.get(String(node.id));
      if (node.comfyClass?.startsWith("PanoRoam") && height > node.size[1]) node.setSize([node.size[0], height]);
    }
    heights.clear();
  },
});
