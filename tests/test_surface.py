from dataclasses import replace

import numpy as np
import pytest
import trimesh

from panoroam import InputError, Trajectory
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import ExploreSettings, RingSettings
from panoroam.core.depth.depth import Depth, ground
from panoroam.core.graph.graph import SceneGraph
from panoroam.core.jobs.explore import explore, hole_share
from panoroam.core.panorama.panorama import Panorama
from panoroam.core.rooms.generate import generate_room
from panoroam.core.rooms.parts import box
from panoroam.core.rooms.room import Room
from panoroam.core.surface.raycast import triangulate
from panoroam.core.surface.surface import Surface
from panoroam.core.trajectory.planner import plan_path, plan_ring

import truth

ORIGIN, ASIDE = np.zeros(3), np.array([0.3, 0, 0.9])
RAYS = truth.rays(256).astype(np.float32)


def build(image, distance):
    return Surface.build(Panorama(image), Depth(distance))


@pytest.fixture(scope="module")
def surface():
    return build(*truth.cast(ORIGIN, RAYS))


@pytest.fixture(scope="module")
def explored(surface):
    return explore(surface, plan_ring(surface, RingSettings()), ExploreSettings(stops=8), silent)


def test_an_empty_room_is_watertight_at_the_seam_and_the_poles():
    triangles = triangulate(build(*truth.cast(ORIGIN, truth.rays(64), pillar=False)).layers[0].quads())
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles))
    mesh.update_faces(mesh.nondegenerate_faces())
    assert mesh.is_watertight
    assert abs(mesh.volume) == pytest.approx(np.ptp(truth.ROOM, axis=0).prod(), rel=0.01)


def test_the_mesh_is_cut_at_depth_edges(surface):
    view = surface.cast(ASIDE, RAYS)
    hit = view.distance > 0
    assert 0.002 < 1 - hit.mean() < 0.05
    assert truth.gap(ASIDE + RAYS[hit] * view.distance[hit, None]).max() < 0.04


def test_planes_are_the_walls(surface):
    found = {tuple(row) for row in np.c_[surface.planes.normals, surface.planes.offsets].astype(float).round(1)}
    assert found >= {
        (0, 1, 0, -1.4),
        (0, -1, 0, -1.3),
        (-1, 0, 0, -3.5),
        (1, 0, 0, -2.5),
        (0, 0, 1, -2),
        (0, 0, -1, -3),
    }


def test_free_space_is_what_the_camera_saw_through(surface):
    points = np.array([[1, 0, 0], [2.5, 0, 2], [2.5, 0, 0], [0, -2, 0]])
    assert surface.free_space.contains(points).tolist() == [True, True, False, False]
    assert surface.free_space.clearance(points[0], 9) == pytest.approx(0.4, abs=0.03)


def test_holes_are_filled_with_the_wall_and_floor_behind(surface, explored):
    hidden = surface.cast(ASIDE, RAYS).distance == 0
    view, (image, distance) = explored.cast(ASIDE, RAYS), truth.cast(ASIDE, RAYS, pillar=False)
    assert hole_share(explored, ASIDE, 256) < 2e-4
    assert np.mean(np.abs(view.distance / distance - 1)[hidden] < 0.02) > 0.97
    assert np.mean((view.image[..., 1].astype(int) - view.image[..., 0])[hidden] > 30) < 0.005, "the pillar is smeared"
    wall = hidden & (image == truth.FRONT).all(-1)
    assert np.abs(view.image[wall].astype(int) - truth.FRONT).mean() < 6


def test_the_floor_keeps_its_stripes(surface, explored):
    image = truth.cast(ASIDE, RAYS, pillar=False)[0]
    floor = (surface.cast(ASIDE, RAYS).distance == 0) & (np.ptp(image, axis=-1) == 0)
    filled = explored.cast(ASIDE, RAYS).image[floor][:, 0]
    assert np.corrcoef(filled, image[floor][:, 0])[0, 1] > 0.6
    assert filled.std() > 0.6 * image[floor][:, 0].std()


def test_exploring_leaves_the_source_view_alone(surface, explored):
    before, after = surface.cast(ORIGIN, RAYS), explored.cast(ORIGIN, RAYS)
    assert (before.image != after.image).any(-1).mean() < 1e-3


def test_what_contradicts_an_earlier_view_is_dropped(surface):
    view = surface.cast(ASIDE, RAYS)
    new = np.zeros(view.distance.shape, bool)
    new[100:140, :40] = True
    assert surface.fuse(replace(view, distance=view.distance / 2), new) is surface
    assert len(surface.fuse(replace(view, distance=view.distance * 2), new).layers) == 2


def test_stops_that_see_nothing_new_are_skipped():
    surface = Surface.build(Panorama(truth.cast(ORIGIN, RAYS)[0]), ground(1.4))
    assert explore(surface, plan_ring(surface, RingSettings()), ExploreSettings(), silent) is surface


def test_a_window_shows_sky_from_the_side_too():
    def window(position):
        image, distance = truth.cast(position, RAYS, pillar=False)
        x, y, z = np.moveaxis(position + RAYS * distance[..., None], -1, 0)
        opening = (x > 3.49) & (np.abs(y - 0.2) < 0.6) & (np.abs(z) < 0.7)
        image[opening], distance[opening] = (130, 180, 250), 0
        return image, distance

    surface, place = build(*window(ORIGIN)), np.array([1, 0, 1.2])
    surface = explore(surface, Trajectory(np.array([ORIGIN, place])), ExploreSettings(stops=3), silent)
    sky = surface.cast(place, RAYS).image[window(place)[1] == 0]
    assert np.mean(np.abs(sky.astype(int) - (130, 180, 250)).max(1) < 20) > 0.9


def test_no_sky_shows_in_the_floor_behind_something_that_stands_before_a_window():
    def with_window(position):
        image, distance = truth.cast(position, RAYS)
        x, y, z = np.moveaxis(position + RAYS * distance[..., None], -1, 0)
        return image, distance * ~((x > 3.49) & (np.abs(y) < 1.1) & (np.abs(z) < 2))

    surface, place = build(*with_window(ORIGIN)), np.array([1.9, 0, 1.0])
    surface = explore(surface, Trajectory(np.array([ORIGIN, place])), ExploreSettings(stops=3), silent)
    floor = (np.ptp(with_window(place)[0], axis=-1) == 0) & (RAYS[..., 1] < 0)
    distance = surface.cast(place, RAYS).distance[floor]
    assert np.mean((distance == 0) | (distance > 10)) < 1e-3


def test_a_table_top_closes_behind_what_stands_on_it():
    table, vase = ((1, -0.8, -0.3), (2.4, -0.75, 0.3)), ((1.3, -0.75, -0.05), (1.4, -0.55, 0.05))
    parts = [box(*bounds, (1, 1, 1)) for bounds in (truth.ROOM, table, vase)]
    room, place = Room(parts, np.ones((1, 4, 4, 3), np.float32), truth.ROOM, np.ones(3)), np.array([0.9, 0, 0.9])
    panorama, distance = room.panorama(ORIGIN, 256)
    surface = Surface.build(panorama, Depth(distance))
    points = place + RAYS * room.distance(place, RAYS)[..., None]
    top = (np.abs(points - (1.7, -0.75, 0)) < (0.5, 1e-3, 0.2)).all(-1)
    # Rays through the gap land on floor that is known, so it is no hole in the plain sense.
    surface = explore(surface, Trajectory(np.array([ORIGIN, place])), ExploreSettings(stops=3), silent)
    assert np.mean(np.abs(surface.cast(place, RAYS).distance - room.distance(place, RAYS))[top] > 0.15) < 0.02


def test_the_ring_follows_equation_6(surface):
    ring = plan_ring(surface, RingSettings())
    assert ring.closed
    assert not ring.points[0].any()
    assert not ring.points[:, 1].any()
    assert ring.points[:, 2].max() == pytest.approx(0.4 * 3, rel=0.1)
    assert ring.points[:, 0].min() == pytest.approx(0.4 * -2.5, rel=0.1)


@pytest.mark.parametrize(("reach", "clearance"), [(0.4, 0.3), (0.9, 0.3), (0.9, 0.8)])
def test_the_ring_keeps_clear(surface, reach, clearance):
    ring = plan_ring(surface, RingSettings(reach, clearance))
    assert truth.gap(ring.sample(1000)).min() > clearance - 0.03
    assert ring.length > 4


@pytest.mark.parametrize("seed", range(4))
def test_the_ring_keeps_clear_in_generated_rooms(seed):
    room = generate_room(seed)
    panorama, distance = room.panorama(ORIGIN, 384)
    ring = plan_ring(Surface.build(panorama, Depth(distance)), RingSettings(reach=0.9))
    nearest = [room.distance(place, RAYS[::4, ::4]) for place in ring.sample(60)]
    assert min(d[d > 0].min() for d in nearest) > 0.25


def test_something_touching_the_camera_is_reported(caplog):
    image, distance = truth.cast(ORIGIN, RAYS)
    distance[126:130, ::8] = 0.06
    assert plan_path(build(image, distance), SceneGraph(), RingSettings()).length < 1
    assert "very close to the camera" in caplog.text


def test_a_camera_close_to_a_wall_still_gets_a_ring():
    corner = np.array([3.35, 0, 2.0])
    ring = plan_ring(build(*truth.cast(corner, RAYS)), RingSettings())
    assert truth.gap(corner + ring.sample(500)).min() > 0.13
    assert ring.length > 1.5


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([[0, 0, 0], [0.5, 0, 0], [1.6, 0, 0]], "through a surface .* near point 3"),
        ([[0, 5, 0], [1, 5, 0]], "eye level is 0"),
    ],
)
def test_a_path_through_or_outside_the_walls_is_refused(surface, points, cause):
    with pytest.raises(InputError, match=cause):
        explore(surface, Trajectory(np.array(points, float)), ExploreSettings(), silent)


def test_a_low_path_behind_the_pillar_is_filled(surface):
    path = Trajectory(np.array([[0, 0, 0], [1.5, -0.8, 1.2], [2.6, -1.1, 0]]))
    assert hole_share(explore(surface, path, ExploreSettings(stops=6), silent), path.points[-1], 128) < 2e-3
