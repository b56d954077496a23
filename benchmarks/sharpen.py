"""A frame of `sharpen`, enlarged from 1440 x 720. No video is coded."""

from itertools import cycle

import cv2
import numpy as np
from measure import ROOM, timed

from panoroam.core.depth.depth import Depth
from panoroam.core.lift.sharpen.sharpener import Sharpener
from panoroam.core.panorama.panorama import Panorama, to_bytes
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.sphere.images import resize

FRAME, CAST, HEIGHTS = 720, 1024, {"usual": 1024, "large": 4096}
WALK = np.array([[0.4, 0, 0.3], [0.44, 0, 0.33]])
ERROR = 0.01  # metres on each axis, of the positions that are given


def rows(size, device, folder):
    room, height = generate_room(ROOM), HEIGHTS[size]
    image, distance = (cast(np.zeros(3), panorama_rays(CAST)) for cast in (room.colour, room.distance))
    frames = [(to_bytes(room.colour(position, panorama_rays(FRAME))), position + ERROR) for position in WALK]
    # Detail costs no time, so the largest source is an enlarged one.
    sharpener, turns = (
        Sharpener(Panorama(resize(to_bytes(image), height)), Depth(distance), FRAME, height),
        cycle(frames),
    )
    bicubic = "bicubic alone", lambda: cv2.resize(frames[0][0], (2 * height, height), interpolation=cv2.INTER_CUBIC)
    row = timed("Sharpening a frame", f"to {2 * height} wide", lambda: sharpener(*next(turns)), 5, limit=bicubic)
    row.note = f"{sharpener.share:.0%} sharpened"
    yield row
