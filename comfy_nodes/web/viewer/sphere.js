// Draws equirectangular pictures from inside, side by side, with WebGL 2.

import { useShaders } from "../shaders.js";

const VERTEX = `#version 300 es
out vec2 screen;
void main() {
  screen = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0;  // one triangle that covers the viewport
  gl_Position = vec4(screen, 0, 1);
}`;

// x is forward, y up and z right, as everywhere in PanoRoam.
const FRAGMENT = `#version 300 es
precision highp float;
uniform sampler2D picture;
uniform vec2 spread;  // tangents of half the field of view
uniform float yaw, pitch;
in vec2 screen;
out vec4 colour;
const float PI = 3.14159265;
void main() {
  vec2 at = screen * spread;
  vec3 ray = vec3(cos(pitch) - at.y * sin(pitch), sin(pitch) + at.y * cos(pitch), at.x);
  vec2 uv = 0.5 + vec2(0.5 * (yaw + atan(ray.z, ray.x)), -atan(ray.y, length(ray.xz))) / PI;
  vec2 dx = dFdx(uv), dy = dFdy(uv);  // a whole turn between neighbours is no distance
  colour = vec4(textureGrad(picture, uv, dx - round(dx), dy - round(dy)).rgb, 1);
}`;

const BAND = 2 ** 21; // pixels of a still that are sent to the GPU in one go
const GAP = 2; // pixels between panes

export class Sphere {
  constructor(canvas) {
    const gl = (this.gl = canvas.getContext("webgl2", { antialias: false, depth: false }));
    if (!gl) throw new Error("This browser has no WebGL 2. Turn on hardware acceleration in its settings.");
    this.program = useShaders(gl, VERTEX, FRAGMENT);
    this.largest = gl.getParameter(gl.MAX_TEXTURE_SIZE);
    this.textures = [];
  }

  /** A band at a time, waiting for the GPU in between: an 8K picture in one call would stall the page. */
  async setStill(pane, bitmap) {
    const { gl } = this;
    const { width, height } = bitmap;
    const rows = Math.ceil(BAND / width);
    this.#bind(pane);
    gl.texStorage2D(gl.TEXTURE_2D, Math.floor(Math.log2(width)) + 1, gl.RGBA8, width, height);
    for (let top = 0; top < height && (await this.#idle()); top += rows) {
      const band = await createImageBitmap(bitmap, 0, top, width, Math.min(rows, height - top));
      this.#bind(pane);
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, top, gl.RGBA, gl.UNSIGNED_BYTE, band);
      band.close();
    }
    this.#bind(pane);
    gl.generateMipmap(gl.TEXTURE_2D);
    await this.#idle();
  }

  setFrame(pane, video) {
    const { gl } = this;
    this.#bind(pane);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE, video);
    gl.generateMipmap(gl.TEXTURE_2D);
  }

  /** Angles are in radians, and `fov` spans a pane's longer side. */
  draw({ yaw, pitch, fov }) {
    const { gl, textures } = this;
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    const height = gl.drawingBufferHeight;
    const width = Math.floor((gl.drawingBufferWidth + GAP) / textures.length) - GAP;
    const scale = Math.tan(fov / 2) / Math.max(width, height);
    gl.uniform2f(uniform("spread"), scale * width, scale * height);
    gl.uniform1f(uniform("yaw"), yaw);
    gl.uniform1f(uniform("pitch"), pitch);
    textures.forEach((_, pane) => {
      this.#bind(pane);
      gl.viewport(pane * (width + GAP), 0, width, height);
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    });
  }

  /** A page may have only about 16 contexts, so this one is not left to the garbage collector. */
  close() {
    this.gl.getExtension("WEBGL_lose_context")?.loseContext();
  }

  #bind(pane) {
    const { gl } = this;
    gl.bindTexture(gl.TEXTURE_2D, (this.textures[pane] ??= gl.createTexture()));
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR_MIPMAP_LINEAR);
  }

  /** Resolves when the GPU has caught up; to false if the context is gone. */
  async #idle() {
    const { gl } = this;
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl.flush();
    while (fence && gl.clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED) {
      await new Promise((resume) => setTimeout(resume, 4));
    }
    gl.deleteSync(fence);
    return !gl.isContextLost();
  }
}
