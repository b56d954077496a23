"""How far from the camera a finished scene holds up."""

from typing import Any

import numpy as np

from ..base.settings import RingSettings
from ..sphere.directions import direction, longitudes
from ..surface.surface import Surface
from ..trajectory.coverage import CELL, ROAM
from ..trajectory.room_to_move import RoomToMove
from .explore import hole_share

SPOKES, PROBES, ROWS = 16, 4, 64  # directions; places along each; and the size of the look from each place
HOLDS = 0.002  # the largest share of holes in a view that holds up


def sound_region(surface: Surface) -> dict[str, Any]:
    """In each direction, the reachable distance up to which every view holds. Views take each eye level in turn."""
    room, ways = RoomToMove.of(surface, RingSettings.clearance), direction(longitudes(SPOKES), 0.0)
    marks, levels = np.arange(CELL, ROAM, CELL), room.eye_levels()
    reachable = (np.logical_and.accumulate(room.allows(ways[:, None] * marks[:, None]), 1) * marks).max(1)
    radii, shares = np.zeros(SPOKES), []
    for spoke in np.flatnonzero(reachable):
        for probe, radius in enumerate(np.linspace(0, reachable[spoke], PROBES + 1)[1:]):
            place = ways[spoke] * radius
            raised = place + np.array([0, levels[(spoke + probe) % len(levels)], 0])
            if (share := hole_share(surface, raised if room.allows(raised[None])[0] else place, ROWS)) > HOLDS:
                break
            radii[spoke] = radius
            shares.append(share)

    def area(reach: np.ndarray) -> float:
        return round(float(reach @ np.roll(reach, 1) * np.sin(2 * np.pi / SPOKES) / 2), 2)

    return {
        "outline": (ways * radii[:, None])[:, ::2].round(2).tolist(),
        "area": area(radii),
        "reachable_area": area(reachable),
        "hole_rate": round(float(np.mean(shares or 0)), 5),
    }


def describe_region(region: dict[str, Any]) -> str:
    area = f"{region['area']:.1f} of the {region['reachable_area']:.1f} square metres within reach"
    return f"It holds up over {area}, with {region['hole_rate']:.2%} holes."
