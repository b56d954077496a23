// The twin of core/trajectory/trajectory.py. A point is [forward, up, right] in metres.

const SWEEPS = 55; // each at least halves the error, so this many reach the last bit

export const distance = (a, b) => Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2);
export const mix = (a, b, share) => a.map((value, axis) => value + share * (b[axis] - value));
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The index of the item with the least cost, and that cost. */
export function least(items, cost) {
  let best = [-1, Infinity];
  items.forEach((item, index) => {
    const value = cost(item, index);
    if (value < best[1]) best = [index, value];
  });
  return best;
}

/** Metres from the start to each point of a polyline. */
export function mileage(line) {
  let sum = 0;
  return line.map((point, index) => (sum += index && distance(line[index - 1], point)));
}

/** Second derivatives at the knots, by Gauss-Seidel, which serves open and closed paths alike. */
function bends(values, chords, closed) {
  const count = chords.length;
  const slopes = chords.map((chord, span) => (values[span + 1] - values[span]) / chord);
  const found = new Float64Array(count + 1);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (let knot = closed ? 0 : 1; knot < count; knot++) {
      const before = (knot + count - 1) % count;
      const pull = chords[before] * found[before] + chords[knot] * found[knot + 1];
      found[knot] = (6 * (slopes[knot] - slopes[before]) - pull) / (2 * (chords[before] + chords[knot]));
      found[count] = found[0];
    }
  }
  return found;
}

/** For each point that has a next one, the fine polyline up to and including that. */
export function spans({ points, closed, timing }) {
  const knots = closed ? [...points, points[0]] : points;
  const pairs = knots.slice(1).map((next, span) => [knots[span], next]);
  if (timing === "frames") return pairs;
  const chords = pairs.map((pair) => distance(...pair));
  const axes = [0, 1, 2].map((axis) =>
    bends(
      knots.map((knot) => knot[axis]),
      chords,
      closed,
    ),
  );
  const pieces = Math.max(Math.floor(2048 / knots.length), 4);
  return pairs.map((pair, span) =>
    Array.from({ length: pieces + 1 }, (_, piece) => {
      const [t, u] = [piece / pieces, 1 - piece / pieces];
      const sag = (bend) => (((u ** 3 - u) * bend[span] + (t ** 3 - t) * bend[span + 1]) * chords[span] ** 2) / 6;
      return mix(...pair, t).map((value, axis) => value + sag(axes[axis]));
    }),
  );
}

/** The whole way, as a fine polyline. */
export const curve = (path) => spans(path).flatMap((span, index) => span.slice(index ? 1 : 0));

export const lengthOf = (line) => mileage(line).at(-1);

/** `steps` + 1 points along a polyline, evenly spaced, with both ends. */
export function resample(line, steps) {
  const metres = mileage(line);
  let at = 0;
  return Array.from({ length: steps + 1 }, (_, step) => {
    const wanted = (metres.at(-1) * step) / steps;
    while (at < line.length - 2 && metres[at + 1] < wanted) at++;
    return mix(line[at], line[at + 1], (wanted - metres[at]) / (metres[at + 1] - metres[at] || 1));
  });
}
