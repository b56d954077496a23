"""One web page that holds a scene and its viewer, and needs no network or server."""

import html
import json
from base64 import b64encode
from functools import partial
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import numpy as np

from ..trajectory.aim import STILL, yaws_ahead
from ..trajectory.trajectory import Trajectory
from .splats import Splats
from .spz import write_spz

WEB = Path(__file__).parent / "web"
SCRIPTS = "walker.js", "controls.js", "headset.js", "viewer.js"  # joined into one module, in this order
PIECE = 3 * 2**20  # bytes to an element, since browsers limit the length of a string
TOUR_STEP, MAX_TOUR_STOPS = 0.05, 10_000  # metres between the stops of the tour, and the most of them


def write_page(splats: Splats, path: Path, trajectory: Trajectory | None = None, title: str = "PanoRoam") -> None:
    """With a trajectory, the page offers a tour along it."""
    notices = sorted((WEB / "vendor").glob("LICENSE.*"))
    # One pass, so that nothing in the title is taken for a field.
    text = Template(_text("page.html")).substitute(
        title=html.escape(title),
        style=_text("page.css"),
        tour=json.dumps(_tour(trajectory), separators=(",", ":")),
        script="\n".join(map(_text, SCRIPTS)),
        licences="\n".join(f"{notice.suffix[1:]}: {_text(f'vendor/{notice.name}')}" for notice in notices),
    )
    head, tail = text.encode(errors="replace").split(b"<!-- files -->\n")
    with TemporaryDirectory() as folder:
        write_spz(splats, scene := Path(folder, "scene.spz"), 3)
        with path.open("wb") as page:
            page.write(head)
            for name, source in (b"libraries", WEB / "vendor/libraries.js.gz"), (b"scene", scene):
                with source.open("rb") as file:
                    for piece in iter(partial(file.read, PIECE), b""):
                        page.write(b'<script type="text/plain" class="%b">%b</script>\n' % (name, b64encode(piece)))
            page.write(tail)


def _text(name: str) -> str:
    return (WEB / name).read_text(encoding="utf-8")


def _tour(trajectory: Trajectory | None) -> dict[str, object] | None:
    """Evenly spaced stops, each x, y, z and yaw; those of a closed path end where they began."""
    if trajectory is None or (metres := trajectory.length) < STILL:
        return None
    count = int(np.clip(metres / TOUR_STEP, 16, MAX_TOUR_STOPS))
    stops = np.column_stack([trajectory.sample(count, steady=True), yaws_ahead(trajectory, count, steady=True)])
    stops = np.vstack([stops, stops[:1]]) if trajectory.closed else stops
    return {"closed": trajectory.closed, "metres": metres, "stops": stops.round(4).tolist()}
