// path.json as { points, closed, timing, lookouts }. It accepts and refuses what Trajectory.from_json does.

import { distance } from "./spline.js";

const VERSION = 1;
const [MAX_POINTS, MAX_LOOKOUTS, MAX_COORDINATE] = [100_000, 200, 10_000];
const SAME = 1e-6; // metres

export const makePath = (points, closed = false, lookouts = []) => ({ points, closed, timing: "speed", lookouts });

function insist(condition, cause) {
  if (!condition) throw new RangeError(cause);
}

function checkPoints(points, kind) {
  const fits = (value) => typeof value === "number" && Math.abs(value) <= MAX_COORDINATE;
  const bad = points.findIndex((point) => !(Array.isArray(point) && point.length === 3 && point.every(fits)));
  insist(bad < 0, `${kind} ${bad + 1} is not three numbers within ${MAX_COORDINATE} m`);
}

/** UTF-8, or UTF-16 as Windows PowerShell writes it. */
export const decode = (bytes) => new TextDecoder(new Uint8Array(bytes)[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);

/** Throws an error whose message gives the cause. */
export function parse(text) {
  const { version = VERSION, points, closed = false, timing = "speed", lookouts = [] } = JSON.parse(text) ?? {};
  insist(Array.isArray(points), 'it has no list of "points"');
  insist(version === VERSION, `its version is not ${VERSION}`);
  insist(typeof closed === "boolean", '"closed" is not true or false');
  insist(timing === "speed" || timing === "frames", '"timing" is not "speed" or "frames"');
  insist(points.length >= 2 && points.length <= MAX_POINTS, `it needs from 2 to ${MAX_POINTS} points`);
  insist(Array.isArray(lookouts) && lookouts.length <= MAX_LOOKOUTS, `it may list up to ${MAX_LOOKOUTS} "lookouts"`);
  checkPoints(points, "point");
  checkPoints(lookouts, "lookout");
  if (timing === "speed") {
    if (closed && points.length > 2 && distance(points[0], points.at(-1)) < SAME) points.pop();
    const knots = closed ? [...points, points[0]] : points;
    const repeat = knots.findIndex((point, index) => index && distance(point, knots[index - 1]) < SAME);
    insist(repeat < 0, `point ${repeat + 1} repeats the one before it`);
  }
  return { points, closed, timing, lookouts };
}

export function format({ points, closed, timing, lookouts }) {
  return JSON.stringify({ version: VERSION, closed, timing, ...(lookouts.length ? { lookouts } : {}), points });
}

/** To the millimetre, and without a point that repeats the one before it. */
export function tidy(path) {
  const rounded = path.points.map((point) => point.map((value) => Math.round(value * 1000) / 1000));
  const points = rounded.filter((point, index) => !index || distance(point, rounded[index - 1]) >= SAME);
  if (path.closed && points.length > 1 && distance(points[0], points.at(-1)) < SAME) points.pop();
  return { ...path, points };
}
