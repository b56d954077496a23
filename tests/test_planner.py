"""The three planners against the true meshes that their panoramas were cast from."""

import numpy as np
import pytest
import trimesh

from panoroam import InputError, Trajectory
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import ExploreSettings, GraphSettings, RingSettings
from panoroam.core.depth.depth import Depth, ground
from panoroam.core.graph.graph import SceneGraph, Thing, gap
from panoroam.core.jobs.explore import explore
from panoroam.core.jobs.objects import build_graph
from panoroam.core.jobs.region import sound_region
from panoroam.core.panorama.panorama import Panorama
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import even_directions, panorama_rays
from panoroam.core.surface.raycast import Raycaster
from panoroam.core.surface.surface import Surface
from panoroam.core.trajectory.planner import plan_path
from panoroam.core.trajectory.s_curve import swing

SCENES = {"kitchen": (-1.5, 1.5, -0.5), "grey_white_room": (3.4, 1.5, -1.5), "sponza": (-2, 1.6, 0.3)}


class Place:
    def __init__(self, triangles, height):
        self.triangles, self.cast, rays = triangles, Raycaster(triangles), panorama_rays(height)
        distance = np.nan_to_num(self.cast(np.zeros(3), rays.reshape(-1, 3)).distance, posinf=0)
        self.surface = Surface.build(Panorama(np.zeros(rays.shape, np.uint8)), Depth(distance.reshape(height, -1)))
        self.graph = build_graph(self.surface, GraphSettings(), None, "", None)

    def nearest(self, points):
        return min(self.cast(point, even_directions(4000)).distance.min() for point in points)

    def sees(self, stop, points):
        return self.cast(stop, points - stop).distance > 0.998

    def hidden(self):
        """Points of the mesh, within 10 cm of a salient box, that the camera does not see; floors and walls aside."""
        mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(self.triangles), process=False)
        points = trimesh.sample.sample_surface(mesh, int(min(400 * mesh.area, 3e6)), seed=0)[0]
        points = points[gap(points, self.graph.boxes(self.graph.major)).min(1) < 0.1]
        return points[~self.sees(np.zeros(3), points) & (self.surface.planes.depth_inside(points) > 0.03)]

    def compare(self):
        """For each planner: the share of the hidden surface that it sees, and how near it comes to anything."""
        hidden, figures = self.hidden(), {}
        for planner in "ring", "s_curve", "coverage":
            path = plan_path(self.surface, self.graph, RingSettings(planner=planner))
            stops = path.lookouts if planner == "coverage" else np.vstack([path.sample(24), path.lookouts])
            assert planner != "coverage" or 0 < len(stops) <= 8
            assert not path.points[0].any()
            assert not path.points[:, 1].any()
            seen = np.any([self.sees(stop, hidden) for stop in stops], 0).mean()
            figures[planner] = seen, self.nearest([*path.sample(200), *stops]), path.length
            assert figures[planner][1] >= min(0.25, 0.97 * self.nearest([np.zeros(3)])), planner
        return figures


@pytest.fixture(scope="module")
def place():
    return Place(generate_room(101).triangles, 256)


def test_eight_lookouts_see_more_than_the_rings_twenty_four(place):
    figures = place.compare()
    assert figures["coverage"][0] > 1.2 * figures["ring"][0]
    assert 8 < figures["coverage"][2] < 12.8  # one of OmniRoam's clips


@pytest.mark.accept
def test_planners_in_twenty_rooms_and_three_scenes(shared):
    meshes = {f"room {seed}": generate_room(seed).triangles for seed in range(200, 220)}
    for name, stand in SCENES.items():
        parts = trimesh.load_scene(shared / f"data/scenes/{name}.glb", process=False).dump()
        meshes[name] = np.concatenate([part.triangles for part in parts if hasattr(part, "faces")]) - stand
    table = np.array([list(Place(triangles, 1024).compare().values()) for triangles in meshes.values()])
    for name, rows in [("20 rooms", table[:20]), *zip(SCENES, table[20:, None], strict=True)]:
        print(f"\n{name}: ring, S-curve, coverage see", rows[..., 0].mean(0).round(3), end="; ")
        print("nearest", rows[..., 1].min(0).round(2), "length", rows[..., 2].mean(0).round(1))
    assert (table[:, 2, 0] > table[:, 0, 0]).all()


def test_the_s_curve_swings_away_from_an_objects_front():
    """An object 1 m across at 2 m, and a knot at radius 0.8 and half a radian round: 16.5 degrees become 20.2."""
    box = np.array([[[2 - 0.3, -1, -0.4], [2 + 0.3, 0, 0.4]]])
    for side in 1, -1:
        knot = 0.8 * np.array([[np.cos(0.5), 0, side * np.sin(0.5)]])
        angles = [np.degrees(np.arctan2(side * z, 2 - x)) for x, _, z in (knot[0], swing(knot, box)[0])]
        assert angles == pytest.approx([16.5, 20.2], abs=0.1)


def test_a_named_object_is_visited(place):
    def apart(name, visit):
        path = plan_path(place.surface, place.graph, RingSettings(lookouts=1), visit)
        return gap(path.curve(), place.graph.things[name].boxes).min()

    name = max(place.graph.located, key=lambda name: apart(name, []))
    assert apart(name, [name.upper()]) < min(1.2, apart(name, []) - 0.5)
    with pytest.raises(InputError, match=r"no 'piano'.*object 1"):
        apart(name, ["piano"])


def test_lookouts_are_from_sitting_to_standing_and_survive_the_file(place):
    path = plan_path(place.surface, place.graph, RingSettings())
    assert path.lookouts[:, 1].min() == pytest.approx(1.0 - 1.4, abs=0.03)
    assert path.lookouts[:, 1].max() <= 1.73 - 1.4
    assert np.array_equal(Trajectory.from_json(path.to_json(), "").lookouts, path.lookouts)


def test_open_ground_gets_a_tour():
    surface = Surface.build(Panorama(np.zeros((64, 128, 3), np.uint8)), ground(1.4))
    assert plan_path(surface, SceneGraph(), RingSettings()).length > 5


def test_a_low_camera_still_gets_a_tour_and_a_far_visit_a_note(caplog):
    place = Place(trimesh.creation.box(bounds=[[-3, -0.32, -3], [4, 2, 3]]).triangles, 128)
    far = SceneGraph({"tree": Thing(boxes=np.array([[[20, 0, 0], [21, 1, 1]]]))})
    assert plan_path(place.surface, far, RingSettings(), ["tree"]).length > 6
    assert "no nearer to tree" in caplog.text


def test_the_region_grows_with_exploring(place):
    path = plan_path(place.surface, place.graph, RingSettings())
    before, after = map(sound_region, (place.surface, explore(place.surface, path, ExploreSettings(), silent)))
    assert before["area"] < 0.3 < 0.5 * after["reachable_area"] < after["area"] < 40
    assert before["reachable_hole_rate"] > 0.01 > after["reachable_hole_rate"]
    assert place.nearest([(x, 0, z) for x, z in after["outline"]]) > 0.25
