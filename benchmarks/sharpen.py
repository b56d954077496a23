"""Time and peak memory a frame of `sharpen`, beside plain bicubic enlargement, from 1440 x 720. No video is coded.

Each row is a new process. Memory is what it gains after its imports, the source and the depth included.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import cv2
import numpy as np
import psutil
import torch

from panoroam.core.depth.depth import Depth
from panoroam.core.jobs.report import Stages, hardware
from panoroam.core.lift.sharpen.sharpener import Sharpener
from panoroam.core.panorama.panorama import Panorama, to_bytes
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.sphere.images import resize

ROOM, FRAME, CAST = 11, 720, 1024
WALK = np.array([[0.4, 0, 0.3], [0.44, 0, 0.33]])
ERROR = 0.01  # metres on each axis, of the positions that are given


def measure(method, height, image, distance, frames, count):
    cpu = torch.device("cpu")
    Sharpener(Panorama(resize(image, 128)), Depth(distance), 64, 128)(resize(frames[0], 64), WALK[0])  # compiles
    stages, before, seconds, share = Stages(cpu), psutil.Process().memory_info().rss / 1e9, [], 0
    with stages("start"):
        if method == "sharpen":
            # Detail costs no time, so the largest source is an enlarged one.
            sharpener = Sharpener(Panorama(resize(image, height)), Depth(distance), FRAME, height)
    with stages("frames"):
        for number in range(count):
            start, frame = time.perf_counter(), frames[number % 2]
            if method == "sharpen":
                sharpener(frame, WALK[number % 2] + ERROR)
                share = sharpener.share
            else:
                cv2.resize(frame, (2 * height, height), interpolation=cv2.INTER_CUBIC)
            seconds.append(time.perf_counter() - start)
    peak = max(cost["peak_ram_gb"] for cost in stages.costs.values()) - before
    return stages.costs["start"]["seconds"], np.median(seconds), max(peak, 0), share


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=8, help="for each row")
    count, room = parser.parse_args().frames, generate_room(ROOM)
    image, distance = (cast(np.zeros(3), panorama_rays(CAST)) for cast in (room.colour, room.distance))
    given = to_bytes(image), distance, [to_bytes(room.colour(position, panorama_rays(FRAME))) for position in WALK]
    print(hardware(torch.device("cpu")), __doc__, sep="\n")
    print("| Width | Method | Start, s | A frame, s | Peak, GB | Sharpened |\n|---|---|---|---|---|---|")
    for height in (1024, 4096):
        for method in ("bicubic", "sharpen"):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                start, each, peak, share = pool.submit(measure, method, height, *given, count).result()
            print(f"| {2 * height} | {method} | {start:.1f} | {each:.3f} | {peak:.2f} | {share:.0%} |", flush=True)
