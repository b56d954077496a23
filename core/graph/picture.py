"""The panorama with the graph's boxes and names drawn on it."""

from itertools import combinations, product

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from ..sphere.directions import to_pixels
from ..sphere.images import resize
from .graph import SceneGraph

HEIGHT = 768
CORNERS = np.array(list(product((0, 1), repeat=3)))
EDGES = [pair for pair in combinations(CORNERS, 2) if np.abs(pair[0] - pair[1]).sum() == 1]


def labelled(image: np.ndarray, graph: SceneGraph) -> Image.Image:
    """Salient things have thick lines."""
    picture = Image.fromarray(resize(image, HEIGHT))
    pen = ImageDraw.Draw(picture)
    for number, name in enumerate(graph.located):
        colour = ImageColor.getrgb(f"hsv({number * 137 % 360}, 75%, 100%)")
        for box in graph.things[name].boxes:
            for start, end in EDGES:
                line = to_pixels(np.linspace(box[start, range(3)], box[end, range(3)], 24), HEIGHT)
                line[:, 0] = np.unwrap(line[:, 0], period=2 * HEIGHT)
                for shift in -2 * HEIGHT, 0, 2 * HEIGHT:
                    pen.line(np.add(line, (shift, 0)).ravel().tolist(), colour, 3 if name in graph.major else 1)
            place = to_pixels(box.mean(0), HEIGHT).clip(40, (2 * HEIGHT - 40, HEIGHT - 40)).tolist()
            pen.text(
                place, " ".join(name.split()), colour, anchor="mm", stroke_width=2, stroke_fill="black", font_size=18
            )
    return picture
