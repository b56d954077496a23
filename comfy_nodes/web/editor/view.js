// The view from a point on the path: the panorama on a mesh of its depth. What it never saw is left clear.

import { useShaders } from "../shaders.js";
import { EDGE } from "./room.js";

const ROWS = 256; // of the mesh, at most
const ZOOM = 1; // over the tangent of half the field of view, from side to side

const VERTEX = `#version 300 es
uniform vec3 eye;
uniform vec2 look; // heading and pitch
uniform vec2 zoom;
layout(location = 0) in vec3 corner;
out vec3 point;
void main() {
  vec3 forward = vec3(cos(look.y) * cos(look.x), sin(look.y), cos(look.y) * sin(look.x));
  vec3 right = vec3(-sin(look.x), 0, cos(look.x));
  vec3 seen = (corner - eye) * mat3(right, cross(right, forward), forward);
  gl_Position = vec4(seen.xy * zoom, seen.z - 0.1, seen.z);
  point = corner;
}`;

const FRAGMENT = `#version 300 es
precision highp float;
uniform sampler2D panorama;
in vec3 point;
out vec4 colour;
void main() {
  vec2 angles = vec2(atan(point.z, point.x) / 2.0, atan(length(point.xz), point.y)) / radians(180.0);
  colour = texture(panorama, angles + vec2(0.5, 0));
  if (!gl_FrontFacing) colour.rgb *= 0.25; // the back of a wall, from beyond it
}`;

/** Corners and triangles. A cell across a depth edge is cut loose, and goes to the farther side. */
function meshOf(room) {
  const rows = Math.min(room.rows, ROWS);
  const [columns, stride] = [2 * rows + 1, room.rows / rows];
  const gap = 1 + (2 * EDGE * ROWS) / rows; // coarser samples step further, even along one surface
  const [corners, metres, triangles] = [[], [], []];
  for (let row = 0; row <= rows; row++) {
    for (let column = 0; column < columns; column++) {
      corners.push(...room.point(row * stride, column * stride));
      metres.push(room.at(row * stride, column * stride));
    }
  }
  const pushedTo = (far) => (index) =>
    corners.push(...corners.slice(3 * index, 3 * index + 3).map((value) => (value * far) / metres[index])) / 3 - 1;
  for (let first = 0; first < rows * columns; first++) {
    if ((first + 1) % columns === 0) continue;
    const cell = [first, first + 1, first + columns, first + columns + 1];
    const four = cell.map((index) => metres[index]);
    const far = Math.max(...four);
    const [a, b, c, d] = far < gap * Math.min(...four) ? cell : cell.map(pushedTo(far));
    triangles.push(a, c, b, b, c, d);
  }
  return { corners: new Float32Array(corners), triangles: new Uint32Array(triangles) };
}

class Projector {
  constructor(gl) {
    this.gl = gl;
    this.program = useShaders(gl, VERTEX, FRAGMENT);
    gl.enable(gl.DEPTH_TEST);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.enableVertexAttribArray(0);
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
  }

  #load(scene) {
    const [{ gl }, { corners, triangles }] = [this, meshOf(scene.room)];
    gl.bufferData(gl.ARRAY_BUFFER, corners, gl.STATIC_DRAW);
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, triangles, gl.STATIC_DRAW);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGB, gl.RGB, gl.UNSIGNED_BYTE, scene.panorama);
    [this.scene, this.count] = [scene, triangles.length];
  }

  draw(scene, eye, look, width, height) {
    const { gl } = this;
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    if (scene !== this.scene) this.#load(scene);
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.uniform3fv(uniform("eye"), eye);
    gl.uniform2fv(uniform("look"), look);
    gl.uniform2f(uniform("zoom"), ZOOM, (ZOOM * width) / height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawElements(gl.TRIANGLES, this.count, gl.UNSIGNED_INT, 0);
    return gl.canvas;
  }
}

let shared = null; // a browser allows few WebGL contexts, so all editors use one

export class View {
  #drawn = [];

  constructor(canvas) {
    this.canvas = canvas;
  }

  draw(scene, eye, look) {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    const wanted = [scene, ...eye, ...look, width, height];
    if (!width || !height || wanted.every((value, index) => value === this.#drawn[index])) return;
    this.#drawn = wanted;
    if (!shared || shared.gl.isContextLost()) {
      const gl = document.createElement("canvas").getContext("webgl2", { antialias: false });
      shared = gl && new Projector(gl);
    }
    const context = Object.assign(canvas, { width, height }).getContext("2d");
    if (shared) context.drawImage(shared.draw(scene, eye, look, width, height), 0, 0);
    else Object.assign(context, { fillStyle: "grey" }).fillText("This view needs WebGL 2.", 12, 20);
  }
}
