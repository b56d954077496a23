// WebXR: the left stick walks, the right one turns in steps, and a trigger starts or stops the tour.

const DEAD_ZONE = 0.15; // of a stick
const SNAP = Math.PI / 6;

async function offerHeadset(renderer, walker) {
  if (!(await navigator.xr?.isSessionSupported("immersive-vr").catch(() => false))) return;
  renderer.xr.enabled = true;
  // The head starts where the panorama was taken, whether the visitor sits or stands.
  renderer.xr.setReferenceSpaceType("local");
  renderer.xr.setFramebufferScaleFactor(0.7); // splats are limited by the pixels that they cover
  const button = element("headset");
  button.hidden = false;
  button.onclick = async () => {
    if (renderer.xr.isPresenting) return renderer.xr.getSession().end();
    try {
      const session = await navigator.xr.requestSession("immersive-vr");
      session.addEventListener("select", () => walker.toggleTour());
      session.addEventListener("end", () => (button.textContent = "Enter VR"));
      await renderer.xr.setSession(session);
      [button.textContent, element("status").textContent] = ["Leave VR", ""];
    } catch (error) {
      element("status").textContent = `The headset did not start: ${error.message}`;
    }
  };
}

/** Returns what to call each frame of a session. `head` is the camera, which moves within the walker's rig. */
function listenToSticks(walker, head) {
  let turning = false;
  return (session, seconds) => {
    for (const { handedness, gamepad } of session.inputSources) {
      const [, , x = 0, y = 0] = gamepad?.axes ?? [];
      if (handedness === "right") {
        if (!turning && Math.abs(x) > 0.7) snapTurn(walker, head, SNAP * Math.sign(x));
        turning = Math.abs(x) > (turning ? 0.3 : 0.7);
      } else if (Math.hypot(x, y) > DEAD_ZONE) {
        const back = head.matrixWorld.elements.slice(8, 11);
        walker.walk(-y * WALK_SPEED * seconds, x * WALK_SPEED * seconds, 0, Math.atan2(-back[2], -back[0]));
      }
    }
  };
}

/** About the head, which may have strayed from the middle of the rig. */
function snapTurn(walker, head, angle) {
  const { touring } = walker;
  walker.walk(-head.position.z, head.position.x, 0);
  walker.turn(angle, 0);
  walker.walk(head.position.z, -head.position.x, 0);
  walker.touring = touring;
}
