// Keyboard, mouse and touch.

const TURN_SPEED = 1.4; // radians a second
const HURRY = 3; // times the speed, with Shift
const SHORTEST_PRESS = 0.05; // seconds that a key counts for when it is let go between two frames
const WHEEL = 0.002; // metres a pixel
const PINCH = 0.008;

// By place on the keyboard, so that other layouts work: forward, right, up, and turn right.
const KEYS = {
  KeyW: [1, 0, 0, 0],
  KeyS: [-1, 0, 0, 0],
  KeyD: [0, 1, 0, 0],
  KeyA: [0, -1, 0, 0],
  KeyE: [0, 0, 1, 0],
  KeyQ: [0, 0, -1, 0],
  ArrowUp: [1, 0, 0, 0],
  ArrowDown: [-1, 0, 0, 0],
  ArrowRight: [0, 0, 0, 1],
  ArrowLeft: [0, 0, 0, -1],
};

const element = (id) => document.getElementById(id);

/** Returns what to call each frame, with the seconds since the last. */
function listenToKeys(walker) {
  const held = new Map(); // whether each has had its effect yet
  let hurry = 1;
  const press = (code, seconds) => {
    const [forward, right, up, turn] = KEYS[code];
    const metres = hurry * WALK_SPEED * seconds;
    walker.walk(forward * metres, right * metres, up * metres);
    walker.turn(turn * TURN_SPEED * seconds, 0);
    held.set(code, true);
  };
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    hurry = event.shiftKey ? HURRY : 1;
    if (event.code in KEYS) event.preventDefault();
    if (event.repeat) return;
    if (event.code in KEYS) held.set(event.code, false);
    else if (event.key.toLowerCase() === "t") walker.toggleTour();
    else if (event.key.toLowerCase() === "r") walker.reset();
  });
  addEventListener("keyup", (event) => {
    if (held.get(event.code) === false) press(event.code, SHORTEST_PRESS);
    held.delete(event.code);
    hurry = event.shiftKey ? HURRY : 1;
  });
  addEventListener("blur", () => held.clear());
  return (seconds) => held.forEach((_, code) => press(code, seconds));
}

/** One pointer drags the scene round, and two pinch it nearer. `focal()` is in CSS pixels. */
function listenToDrags(walker, canvas, focal) {
  const pointers = new Map();
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.clientX, event.clientY]);
  });
  canvas.addEventListener("pointermove", ({ pointerId, clientX, clientY }) => {
    if (!pointers.has(pointerId)) return;
    const [x, y] = pointers.get(pointerId);
    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, [clientX, clientY]);
    if (other) {
      const spread = Math.hypot(clientX - other[0], clientY - other[1]) - Math.hypot(x - other[0], y - other[1]);
      walker.walk(PINCH * spread, 0, 0);
    } else {
      walker.turn((x - clientX) / focal(), (clientY - y) / focal());
    }
  });
  for (const end of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  const roll = (event) => {
    event.preventDefault();
    walker.walk(-WHEEL * clamp(event.deltaY * (event.deltaMode ? 40 : 1), -200, 200), 0, 0);
  };
  canvas.addEventListener("wheel", roll, { passive: false });
}

/** The joystick on the screen. Returns what to call each frame. */
function listenToPad(walker, pad, knob) {
  let [right, down] = [0, 0];
  const push = (x, y) => {
    const beyond = Math.max(Math.hypot(x, y), 1);
    [right, down] = [x / beyond, y / beyond];
    knob.style.translate = `${70 * right}% ${70 * down}%`;
  };
  const track = (event) => {
    if (!pad.hasPointerCapture(event.pointerId)) return;
    const { left, top, width } = pad.getBoundingClientRect();
    push((2 * (event.clientX - left)) / width - 1, (2 * (event.clientY - top)) / width - 1);
  };
  pad.addEventListener("pointerdown", (event) => {
    pad.setPointerCapture(event.pointerId);
    track(event);
  });
  pad.addEventListener("pointermove", track);
  for (const end of ["pointerup", "pointercancel"]) pad.addEventListener(end, () => push(0, 0));
  return (seconds) => walker.walk(-down * WALK_SPEED * seconds, right * WALK_SPEED * seconds, 0);
}

/** Returns what to call each frame. */
function showControls(walker, canvas, focal) {
  const [tour, full] = [element("tour"), element("full")];
  const steps = [listenToKeys(walker), listenToPad(walker, element("pad"), element("knob"))];
  listenToDrags(walker, canvas, focal);
  tour.onclick = () => walker.toggleTour();
  element("reset").onclick = () => walker.reset();
  full.onclick = () => (document.fullscreenElement ? document.exitFullscreen() : document.body.requestFullscreen());
  [tour.hidden, full.hidden, element("controls").hidden] = [!walker.tour, !document.fullscreenEnabled, false];
  for (const use of ["keydown", "pointerdown", "wheel"]) {
    addEventListener(use, () => setTimeout(() => element("hint").classList.add("read"), 4000), { once: true });
  }
  return (seconds) => {
    for (const step of steps) step(seconds);
    tour.setAttribute("aria-pressed", walker.touring);
  };
}
