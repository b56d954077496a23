// Unpacks the libraries and the scene from the page itself, and draws whenever something has changed.

const SPREAD = 1; // tangent of half the field of view, along the window's longer side
const MOST_PIXELS = 2560 * 1440; // a denser screen shows no more of the scene, and draws it more slowly

/** The file that the page holds, in base 64, in the elements of one class. */
function embedded(name) {
  const pieces = [...document.querySelectorAll(`script.${name}`)].map((piece) => {
    const text = atob(piece.textContent);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    piece.remove();
    return bytes;
  });
  return new Blob(pieces);
}

async function loadLibraries() {
  const script = document.createElement("script");
  const source = embedded("libraries").stream().pipeThrough(new DecompressionStream("gzip"));
  script.textContent = await new Response(source).text();
  document.head.append(script);
  return window.libraries;
}

async function loadScene({ THREE, SparkRenderer, SplatMesh }, renderer) {
  // Both "ext" options keep positions in 32 bits. In 16, they are 8 mm apart at 10 m, and half a metre in the sky.
  const fileBytes = await embedded("scene").arrayBuffer();
  const splats = new SplatMesh({ fileBytes, fileType: "spz", extSplats: true });
  splats.quaternion.set(Math.SQRT1_2, 0, Math.SQRT1_2, 0); // from right, down, forward to the world frame
  const spark = new SparkRenderer({
    renderer,
    accumExtSplats: true,
    enableLod: false,
    // Scenes are fitted with this blur, and with no loss of opacity to make up for it.
    preBlurAmount: 0.3,
    blurAmount: 0,
    maxStdDev: 3,
    maxPixelRadius: 4096,
  });
  await splats.initialized;
  return { scene: new THREE.Scene().add(splats, spark), spark };
}

/** An address that ends in #x,y,z,yaw,pitch, in metres and degrees, opens at that view. */
function goToAddress(walker) {
  const values = location.hash.slice(1).split(",").map(Number);
  if (values.length !== 5 || !values.every(Number.isFinite)) return;
  walker.reset(values.map((value, index) => (index < 3 ? value : (value * Math.PI) / 180)));
}

function fitWindow(renderer, camera) {
  const [width, height] = [Math.max(innerWidth, 1), Math.max(innerHeight, 1)];
  renderer.setDrawingBufferSize(width, height, Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / (width * height))));
  camera.aspect = width / height;
  camera.fov = (360 / Math.PI) * Math.atan(SPREAD / Math.max(camera.aspect, 1));
  camera.updateProjectionMatrix();
}

async function main() {
  const libraries = await loadLibraries();
  const { THREE } = libraries;
  const canvas = element("view");
  const renderer = new THREE.WebGLRenderer({ canvas, antialias: false, powerPreference: "high-performance" });
  const { scene, spark } = await loadScene(libraries, renderer);
  const camera = new THREE.PerspectiveCamera(90, 1, 0.05, 10_000); // the sky is up to 900 m away
  const rig = new THREE.Group().add(camera);
  scene.add(rig);

  const walker = new Walker(JSON.parse(element("stops").textContent));
  const useControls = showControls(walker, canvas, () => Math.max(innerWidth, innerHeight) / (2 * SPREAD));
  const useSticks = listenToSticks(walker, camera);
  goToAddress(walker);
  addEventListener("hashchange", () => goToAddress(walker));
  // Spark's textures go with the context.
  canvas.addEventListener("webglcontextlost", () => fail(new Error("its graphics were reset; try reloading")));

  let [before, drawnSize, drawnPose, loaded] = [performance.now(), "", "", false];
  renderer.setAnimationLoop(() => {
    const [now, headset] = [performance.now(), renderer.xr.isPresenting];
    const seconds = Math.min((now - before) / 1000, 0.25);
    before = now;
    useControls(seconds);
    if (headset) useSticks(renderer.xr.getSession(), seconds);
    walker.follow(seconds, !headset);

    const [size, pose] = [`${[innerWidth, innerHeight, devicePixelRatio, headset]}`, `${walker.pose}`];
    if (!headset && size !== drawnSize) fitWindow(renderer, camera);
    if (headset || spark.dirty || size !== drawnSize || pose !== drawnPose) {
      rig.position.fromArray(walker.position);
      rig.rotation.y = -Math.PI / 2 - walker.yaw; // a camera looks down -z
      if (!headset) {
        camera.position.set(0, 0, 0);
        camera.rotation.set(walker.pitch, 0, 0);
      }
      // Scenes are fitted in order of depth, but a head turns faster than that order can be renewed.
      spark.sortRadial = headset;
      renderer.render(scene, camera);
      [drawnSize, drawnPose] = [size, pose];
    }
    const busy = spark.sorting || spark.sortDirty || spark.dirty;
    canvas.setAttribute("aria-busy", busy);
    if (!loaded && spark.orderingTexture) [loaded, element("status").textContent] = [true, ""];
  });
  await offerHeadset(renderer, walker);
}

function fail(error) {
  console.error(error);
  element("status").textContent =
    `This browser cannot show the scene (${error.message ?? error}). It needs a recent one, with WebGL 2 turned on.`;
}

main().catch(fail);
