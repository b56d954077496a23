// What one distance map says about points in space.

import { clamp, mix } from "./spline.js";

export const NEAR = 0.2; // metres; less than the planner keeps, so that its paths raise no warning
export const EDGE = 0.05; // a larger relative step in distance is a gap between two things
const FEELERS = [-1, 1].flatMap((a) => [
  ...[0, 1, 2].map((axis) => [0, 0, 0].with(axis, a * NEAR)),
  ...[-1, 1].flatMap((b) => [-1, 1].map((c) => [a, b, c].map((value) => (value * NEAR) / Math.sqrt(3)))),
]);

export const direction = (longitude, latitude) => [
  Math.cos(latitude) * Math.cos(longitude),
  Math.sin(latitude),
  Math.cos(latitude) * Math.sin(longitude),
];

export class Room {
  /** `distances` is [rows, 2 rows] in metres. */
  constructor(distances) {
    this.distances = distances;
    this.rows = Math.round(Math.sqrt(distances.length / 2));
  }

  at(row, column) {
    return this.distances[
      clamp(Math.floor(row), 0, this.rows - 1) * 2 * this.rows + (Math.floor(column) % (2 * this.rows))
    ];
  }

  /** The point that the pixel under a row and a column shows. Pixel centres are at halves. */
  point(row, column) {
    const metres = this.at(row, column);
    return direction(Math.PI * (column / this.rows - 1), Math.PI * (0.5 - row / this.rows)).map((v) => v * metres);
  }

  /** A point's distance from the camera, over that of what the panorama shows there: past 1, it is hidden. */
  share(x, y, z) {
    const level = Math.sqrt(x * x + z * z);
    const shown = this.at((Math.atan2(level, y) / Math.PI) * this.rows, (Math.atan2(z, x) / Math.PI + 1) * this.rows);
    return Math.sqrt(level * level + y * y) / shown;
  }

  isRoomy(x, y, z) {
    return this.share(x, y, z) < 1 && FEELERS.every(([a, b, c]) => this.share(x + a, y + b, z + c) < 1);
  }

  /** Whether the step from a point in sight to a hidden one goes through a surface, and not round behind it. */
  pierces(seen, hidden) {
    for (let halving = 0; halving < 8; halving++) {
      const middle = mix(seen, hidden, 0.5);
      if (this.share(...middle) < 1) seen = middle;
      else hidden = middle;
    }
    return this.share(...hidden) < 1 + EDGE;
  }

  /** For each point of a fine polyline: "clear", "near", "unseen", or "blocked" where require_passable refuses it. */
  judge(line) {
    const states = line.map((point) =>
      this.isRoomy(...point) ? "clear" : this.share(...point) < 1 ? "near" : "unseen",
    );
    for (let first = states.indexOf("unseen"); first >= 0;) {
      let end = first;
      while (states[end] === "unseen") end++;
      const entered = first > 0 && this.pierces(line[first - 1], line[first]);
      const left = end < line.length && this.pierces(line[end], line[end - 1]);
      if (entered || left || end - first === line.length) states.fill("blocked", first, end);
      first = states.indexOf("unseen", end);
    }
    return states;
  }

  /** Polylines along whatever stands at the camera's height. */
  walls() {
    const [row, lines] = [this.rows / 2, [[]]];
    for (let column = 0.5; column < 2 * this.rows + 1; column++) {
      lines.at(-1).push(this.point(row, column));
      if (Math.abs(Math.log(this.at(row, column + 1) / this.at(row, column))) > EDGE) lines.push([]);
    }
    return lines;
  }
}
