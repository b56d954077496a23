"""How far from the camera a finished scene holds up."""

from typing import Any

import numpy as np

from ..base.settings import RingSettings
from ..sphere.directions import direction, longitudes
from ..surface.surface import Surface
from ..trajectory.coverage import ROAM
from ..trajectory.grid import CELL
from ..trajectory.room_to_move import RoomToMove
from .explore import hole_share

SPOKES, PROBES, ROWS = 16, 4, 64  # directions; places along each; and the size of the look from each place
HOLDS = 0.002  # the largest share of holes in a view that holds up


def sound_region(surface: Surface, clearance: float = RingSettings.clearance) -> dict[str, Any]:
    """In each direction, the reachable distance up to which every view holds. Views take each eye level in turn."""
    room, ways = RoomToMove.of(surface, clearance), direction(longitudes(SPOKES), 0.0)
    marks, levels = np.arange(CELL, ROAM, CELL), room.eye_levels()
    reachable = (np.logical_and.accumulate(room.allows(ways[:, None] * marks[:, None]), 1) * marks).max(1)
    radii, shares = np.outer(reachable, np.arange(1, PROBES + 1) / PROBES), np.zeros((SPOKES, PROBES))
    for spoke, probe in np.argwhere(radii):
        place = ways[spoke] * radii[spoke, probe]
        raised = place + np.array([0, levels[(spoke + probe) % len(levels)], 0])
        shares[spoke, probe] = hole_share(surface, raised if room.allows(raised[None])[0] else place, ROWS)
    holding = np.logical_and.accumulate(shares <= HOLDS, 1) * radii

    def area(reach: np.ndarray) -> float:
        return round(float(reach @ np.roll(reach, 1) * np.sin(2 * np.pi / SPOKES) / 2), 2)

    def rate(where: np.ndarray) -> float | None:
        return round(float(shares[where > 0].mean()), 5) if where.any() else None

    return {
        "outline": (ways * holding.max(1, keepdims=True))[:, ::2].round(2).tolist(),
        "area": area(holding.max(1)),
        "hole_rate": rate(holding),
        "reachable_area": area(reachable),
        "reachable_hole_rate": rate(radii),
    }


def describe_region(region: dict[str, Any]) -> str:
    if region["reachable_hole_rate"] is None:
        return "There is no room to move away from the camera."
    area = f"{region['area']:.1f} of the {region['reachable_area']:.1f} square metres within reach"
    return f"It holds up over {area}. Over all of them, views have {region['reachable_hole_rate']:.2%} holes."
