// OmniRoam's named paths, and how it cuts up a walk: the twin of shapes.py, clips.py and refine.py in core.

import { scaled } from "./edits.js";
import { makePath } from "./path.js";
import { distance, lengthOf, resample } from "./spline.js";

const STEPS = 20; // between the latent frames of a clip
const CLIP = 1.6; // metres, at speed 1
const [DEFAULT_SPEED, MAX_SPEED, MAX_CLIPS] = [2, 8, 100];

// Forward and right, at step k.
const angle = (k) => (2 * Math.PI * k) / STEPS;
export const SHAPES = {
  forward: (k) => [k / 4, 0],
  backward: (k) => [-k / 4, 0],
  left: (k) => [0, -k / 4],
  right: (k) => [0, k / 4],
  s_curve: (k) => [k / 4, 1.4 * Math.sin(angle(k))],
  loop: (k) => [2 * (1 - Math.cos(angle(k))), 2 * Math.sin(angle(k))],
  zigzag_forward: (k) => [k / 4, 0.32 * (k % 5)],
};

export function shape(name, metres = CLIP * DEFAULT_SPEED) {
  const closed = name === "loop";
  const places = Array.from({ length: closed ? STEPS : STEPS + 1 }, (_, k) => SHAPES[name](k));
  return scaled(
    makePath(
      places.map(([x, z]) => [x, 0, z]),
      closed,
    ),
    metres,
  );
}

/** What Preview Sampler and Refine Segmenter make of a polyline, or null if it is too long. 0 takes their default. */
export function cutUp(line, topSpeed, finalSpeed, segments) {
  const clips = Math.max(1, Math.ceil(lengthOf(line) / (CLIP * (topSpeed || MAX_SPEED)) - 1e-3));
  if (clips > MAX_CLIPS) return null;
  const stops = resample(line, clips * STEPS);
  const steps = stops.slice(1).map((stop, index) => distance(stop, stops[index]));
  let speed = 0;
  for (let clip = 0; clip < clips; clip++) {
    const median = steps.slice(clip * STEPS, (clip + 1) * STEPS).sort((a, b) => a - b)[STEPS / 2 - 1];
    speed = Math.max(speed, (median * STEPS) / CLIP);
  }
  return { clips, speed, segments: clips * (segments || Math.max(1, Math.ceil(speed / (finalSpeed || 1) - 0.01))) };
}
