// Fetches what core/jobs/editor_files.py wrote.

import { parse } from "./path.js";
import { Room } from "./room.js";

const CAMERA_HEIGHT = 1.4; // metres, where no floor is known

export const NO_SCENE = { floor: CAMERA_HEIGHT, objects: [], bounds: null, panorama: null, plan: null, room: null };

async function get(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

const picture = async (address) => createImageBitmap(await (await get(address)).blob());

/** `address` gives that of the scene's file with a suffix. */
export async function fetchScene(address) {
  const { floor, ...facts } = await (await get(address(".json"))).json();
  const [panorama, plan, room] = await Promise.all([
    picture(address(".jpg")),
    facts.bounds && picture(address(".png")),
    facts.bounds && get(address(".f32")).then(async (file) => new Room(new Float32Array(await file.arrayBuffer()))),
  ]);
  return { ...NO_SCENE, ...facts, floor: floor ?? CAMERA_HEIGHT, panorama, plan, room };
}

export const fetchPath = async (address) => parse(await (await get(address(".json"))).text());
