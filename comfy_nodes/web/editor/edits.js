// Each edit takes a path and gives a new one.

import { makePath, tidy } from "./path.js";
import { curve, distance, least, lengthOf, resample, spans } from "./spline.js";

export const MAX_HANDLES = 200; // thinning leaves room for as many again
const TOLERANCE = 0.03; // metres that thinning may move a path by
const CANDIDATES = 500;

/** Nearly the same way through few points, so that it can be edited by hand. */
export function thinned(path) {
  const line = resample(curve(path), CANDIDATES);
  const [farthest] = least(line, (point) => -distance(point, line[0]));
  const apart = distance(line[farthest], line[CANDIDATES]) > TOLERANCE;
  const kept = apart ? [0, farthest, CANDIDATES] : [0, CANDIDATES];
  const through = () =>
    makePath(
      (path.closed ? kept.slice(0, -1) : kept).map((index) => line[index]),
      path.closed,
      path.lookouts,
    );
  if (distance(line[farthest], line[0]) <= TOLERANCE) return makePath([line[0], line[farthest]]);
  while (kept.length < MAX_HANDLES / 2) {
    const pieces = spans(through());
    const spanOf = (index) => kept.findLastIndex((knot) => knot <= Math.min(index, CANDIDATES - 1));
    const error = (point, index) => least(pieces[spanOf(index)], (other) => distance(point, other))[1];
    const [worst, cost] = least(line, (point, index) => -error(point, index));
    if (-cost < TOLERANCE) break;
    kept.splice(spanOf(worst) + 1, 0, worst);
  }
  return tidy(through());
}

export const moved = (path, index, point) => ({ ...path, points: path.points.with(index, point) });
export const inserted = (path, index, point) => ({ ...path, points: path.points.toSpliced(index, 0, point) });
export const removed = (path, index) => ({ ...path, points: path.points.toSpliced(index, 1) });
export const levelled = (path, y) => ({ ...path, points: path.points.map(([x, , z]) => [x, y, z]) });

/** Grown or shrunk about its first point. */
export function scaled(path, metres) {
  const [first, factor] = [path.points[0], metres / lengthOf(curve(path))];
  const points = path.points.map((point) => point.map((value, axis) => first[axis] + factor * (value - first[axis])));
  return { ...path, points };
}

/** Where in the order a point away from the path belongs: at the end, or in a loop at the shortest detour. */
export function placeFor({ points, closed }, point) {
  if (!closed) return points.length;
  const detour = (from, index) => {
    const to = points[(index + 1) % points.length];
    return distance(from, point) + distance(point, to) - distance(from, to);
  };
  return least(points, detour)[0] + 1;
}
