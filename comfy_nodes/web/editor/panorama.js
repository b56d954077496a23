// The panorama, with the path on its floor. The lower edge is straight down; the sky is cut off to fit.

import { stroke } from "./canvas.js";
import { Pane } from "./pane.js";
import { clamp, resample } from "./spline.js";

const FOOT = 9; // pixels below the picture, so that a point under the camera can be seen and held
const FARTHEST = 30; // metres, for a place at or above the horizon
const GRID = 5; // metres to each side
const GRID_COLOUR = "#fffa";

const wrapped = (value, period) => value - period * Math.floor(value / period);

export class Panorama extends Pane {
  floor = 1; // metres below the camera
  #turn = 0; // radians that the picture is slid to the right

  get seam() {
    return this.size[0] / 2;
  }

  get #perRadian() {
    return this.size[0] / (2 * Math.PI);
  }

  toScreen([x, , z]) {
    const around = wrapped(Math.atan2(z, x) + Math.PI + this.#turn, 2 * Math.PI);
    return [around * this.#perRadian, this.size[1] - FOOT - Math.atan2(Math.hypot(x, z), this.floor) * this.#perRadian];
  }

  toFloor([u, v]) {
    const longitude = u / this.#perRadian - Math.PI - this.#turn;
    const fromNadir = clamp((this.size[1] - FOOT - v) / this.#perRadian, 0, Math.atan2(FARTHEST, this.floor));
    return [Math.cos, Math.sin].map((part) => part(longitude) * this.floor * Math.tan(fromNadir));
  }

  pan([right]) {
    this.#turn = wrapped(this.#turn + right / this.#perRadian, 2 * Math.PI);
  }

  drawFloor(context, { scene }) {
    const [width, height] = this.size;
    this.floor = scene.floor;
    for (const left of [0, -width]) {
      context.drawImage(
        scene.panorama,
        left + this.#turn * this.#perRadian,
        height - FOOT - width / 2,
        width,
        width / 2,
      );
    }
    if (scene.room) return;
    for (let at = -GRID; at <= GRID; at++) {
      const line = resample(
        [
          [at, 0, -GRID],
          [at, 0, GRID],
        ],
        200,
      );
      for (const points of [line, line.map((point) => point.toReversed())]) {
        stroke(
          context,
          points.map((point) => this.toScreen(point)),
          GRID_COLOUR,
          0.7,
          this.seam,
        );
      }
    }
  }
}
