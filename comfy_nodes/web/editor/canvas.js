// Drawing on, and pointing at, a canvas inside a graph that is itself zoomed. Sizes are in unzoomed CSS pixels.

const SHARPNESS = 2; // canvas pixels to each of those, so that zooming in does not blur
const WOBBLE = 4; // pixels that a click may move

/** A cleared context, or null while the canvas is not on show. */
export function begin(canvas) {
  const [width, height] = [canvas.clientWidth * SHARPNESS, canvas.clientHeight * SHARPNESS];
  if (!width || !height) return null;
  Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.scale(SHARPNESS, SHARPNESS);
  return Object.assign(context, {
    lineJoin: "round",
    font: "11px sans-serif",
    textAlign: "center",
    textBaseline: "middle",
  });
}

/** Lifts the pen where a line jumps sideways by more than `seam`. */
export function stroke(context, places, colour, width, seam = Infinity) {
  context.beginPath();
  places.forEach(([x, y], index) =>
    context[index && Math.abs(x - places[index - 1][0]) < seam ? "lineTo" : "moveTo"](x, y),
  );
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
}

export function disc(context, [x, y], radius, fill, rim) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: fill, strokeStyle: rim, lineWidth: 1.5 }).fill();
  context.stroke();
}

export function label(context, text, [x, y], colours) {
  Object.assign(context, { strokeStyle: colours.paper, fillStyle: colours.ink, lineWidth: 3 });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

export function placeOf(event, canvas) {
  const box = canvas.getBoundingClientRect();
  const zoom = box.width / canvas.clientWidth;
  return [(event.clientX - box.left) / zoom, (event.clientY - box.top) / zoom];
}

/** `start(place)` returns what to do as that press goes on: { drag(place, step), click(), end() }, each optional. */
export function onGesture(canvas, start) {
  canvas.addEventListener("pointerdown", (press) => {
    if (press.button !== 0 || !press.isPrimary) return;
    let [last, dragged] = [placeOf(press, canvas), false];
    const [gesture, listening] = [start(last), new AbortController()];
    const listen = (type, listener) => canvas.addEventListener(type, listener, { signal: listening.signal });
    const finish = (event) => {
      listening.abort();
      if (!dragged && event.type === "pointerup") gesture.click?.();
      gesture.end?.();
    };
    canvas.setPointerCapture(press.pointerId);
    listen("pointermove", (event) => {
      const place = placeOf(event, canvas);
      const step = [place[0] - last[0], place[1] - last[1]];
      dragged ||= Math.hypot(...step) > WOBBLE;
      if (!dragged) return;
      last = place;
      gesture.drag?.(place, step);
    });
    listen("pointerup", finish);
    listen("pointercancel", finish);
  });
}
