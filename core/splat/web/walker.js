// Where the visitor stands and looks. Metres and radians in the world frame: x forward, y up, z right.

const WALK_SPEED = 1.2; // metres a second
const TOUR_SPEED = 0.4;
const LONGEST_TOUR = 120; // seconds; a longer path is toured faster
const GLIDE = 0.5; // seconds in which the visitor closes most of a gap to the tour

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const shortest = (angle) => Math.atan2(Math.sin(angle), Math.cos(angle));

class Walker {
  constructor(tour) {
    this.tour = tour;
    this.reset();
  }

  reset([x, y, z, yaw, pitch] = [0, 0, 0, 0, 0]) {
    this.position = [x, y, z];
    this.yaw = yaw; // turns right
    this.pitch = clamp(pitch, -Math.PI / 2, Math.PI / 2); // looks up
    this.touring = false;
    this.toured = 0; // the share of the path behind
    this.glance = 0; // how far the visitor has turned from the tour's heading
  }

  get pose() {
    return [...this.position, this.yaw, this.pitch];
  }

  turn(right, up) {
    this.yaw += right;
    this.glance += right;
    this.pitch = clamp(this.pitch + up, -Math.PI / 2, Math.PI / 2);
  }

  /** Level, however the visitor looks. Walking leaves the tour. */
  walk(forward, right, up, yaw = this.yaw) {
    if (!forward && !right && !up) return;
    const [x, y, z] = this.position;
    const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
    this.position = [x + forward * cos - right * sin, y + up, z + forward * sin + right * cos];
    this.touring = false;
  }

  toggleTour() {
    this.touring = Boolean(this.tour) && !this.touring;
    this.glance = 0;
    if (this.toured >= 1) this.toured = 0;
  }

  /** `steer` is off in a headset, where being turned makes people ill. */
  follow(seconds, steer) {
    if (!this.touring) return;
    const { closed, metres, stops } = this.tour;
    this.toured += seconds / Math.min(metres / TOUR_SPEED, LONGEST_TOUR);
    this.toured = closed ? this.toured % 1 : Math.min(this.toured, 1);
    const place = this.toured * (stops.length - 1);
    const index = Math.min(Math.floor(place), stops.length - 2);
    const [from, to, share] = [stops[index], stops[index + 1], place - index];
    const gaps = this.position.map((value, axis) => from[axis] + share * (to[axis] - from[axis]) - value);
    const pull = 1 - Math.exp(-seconds / GLIDE);
    this.position = this.position.map((value, axis) => value + pull * gaps[axis]);
    if (steer) this.yaw += pull * shortest(from[3] + share * shortest(to[3] - from[3]) + this.glance - this.yaw);
    if (this.toured >= 1 && Math.hypot(...gaps) < 0.002) this.touring = false;
  }
}
