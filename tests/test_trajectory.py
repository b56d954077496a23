import json
from contextlib import suppress
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panoroam import InputError, Trajectory
from panoroam.core.base.settings import Shape
from panoroam.core.trajectory.shapes import shape
from panoroam.core.trajectory.trajectory import read_trajectory

POINTS = [[0, 0, 0], [1, 0.5, 0], [1, 0, 2]]


def test_uneven_knots_on_a_circle_are_walked_at_constant_speed():
    angles = np.sort(np.random.default_rng(0).uniform(0, 2 * np.pi, 40))
    path = Trajectory(np.stack([np.cos(angles), 0 * angles, np.sin(angles)], 1), closed=True)
    expected = angles[0] + np.arange(50) * 2 * np.pi / 50
    np.testing.assert_allclose(path.sample(50)[:, [0, 2]], np.c_[np.cos(expected), np.sin(expected)], atol=5e-3)
    assert path.length == pytest.approx(2 * np.pi, rel=1e-3)


def test_an_open_path_runs_from_end_to_end():
    np.testing.assert_allclose(
        Trajectory(np.array([[0.0, 0, 0], [1, 0, 0], [4, 0, 0]])).sample(5)[:, 0], range(5), atol=1e-6
    )


def test_frame_timing_keeps_each_point_and_pause():
    points = [[0, 0, 0], [0, 0, 0], [3, 0, 0], [3.1, 0, 0]]
    path = Trajectory.from_json(json.dumps({"timing": "frames", "points": points}), "p")
    np.testing.assert_allclose(path.sample(path.frames), points)


@pytest.mark.parametrize("name", get_args(Shape))
def test_shapes_start_at_the_camera_and_go_their_way(name):
    walk = shape(name, 3.0).sample(400)
    ends = {"forward": (3, 0, 0), "backward": (-3, 0, 0), "left": (0, 0, -3), "right": (0, 0, 3), "loop": (0, 0, 0)}
    assert not walk[0].any()
    assert np.linalg.norm(np.diff(walk, axis=0), axis=1).sum() == pytest.approx(3, rel=0.01)
    if name in ends:
        np.testing.assert_allclose(walk[-1], ends[name], atol=0.02)
    elif name == "zigzag_forward":
        assert walk[-1, 0] > 0.5
        assert np.count_nonzero(np.diff(walk[:, 2] > walk[:, 2].mean())) == 8  # four times across and back
    else:
        assert walk[100, 2] > 0.3 > -0.3 > walk[300, 2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens_as_editors_save_it(tmp_path, encoding):
    text = json.dumps({"version": 1, "closed": True, "points": [*POINTS, POINTS[0]], "note": "é"}, indent=1)
    (tmp_path / "p.json").write_text(text, encoding, newline="\r\n")
    path = read_trajectory(tmp_path / "p.json")
    assert path.closed
    assert path.points.tolist() == POINTS


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(*[st.integers(-500, 500)] * 3), min_size=2, max_size=9, unique=True), st.booleans())
def test_a_path_survives_its_file_and_passes_through_its_points(points, closed):
    path = Trajectory.from_json(Trajectory(np.array(points) / 7, closed).to_json(), "p")
    assert (path.points == np.array(points) / 7).all()
    assert path.closed == closed
    assert np.linalg.norm(path.curve()[:, None] - path.points, axis=-1).min(0).max() < 1e-6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[[0,0,0]]", "no list"),
        ('{"points": [[0,0,0]]}', "1 point"),
        ('{"points": [[0,0,0],[1,NaN,0]]}', "point 2"),
        ('{"points": [[0,0,0],[1,0]]}', "point 2"),
        ('{"points": [[0,0,0],[1,0,0],[1,0,0]]}', "point 3 repeats"),
        ('{"points": [[0,0,0],[1,0,0],[0,0,0],[0,0,0]], "closed": true}', "point 4 repeats"),
        ('{"points": [[0,0,0],[1,0,0]], "closed": "false"}', "closed"),
        ('{"points": [[0,0,0],[1,0,0]], "version": 2}', "version 2"),
        ('{"points": [[0,0,0],[1,0,0]], "points": [[0,0,0],[2,0,0]]}', "'points' twice"),
    ],
)
def test_a_bad_path_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        Trajectory.from_json(text, "p")


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_path_made_in_python_is_checked_like_a_file(kind):
    for points, cause in (
        (POINTS[:1], "1 point"),
        ([*POINTS, [0, np.nan, 0]], r"point 4 is \[0.*nan"),
        ([*POINTS, POINTS[-1]], "point 4 repeats"),
        ([[0, 0], [1, 0]], r"point 1 is \[0, 0\]"),
    ):
        with pytest.raises(InputError, match=cause):
            Trajectory(kind(points))
    with pytest.raises(InputError, match="lookout 1"):
        Trajectory(kind(POINTS), lookouts=kind([[np.inf, 0, 0]]))
    assert Trajectory(kind([*POINTS, POINTS[0]]), closed=True).points.tolist() == POINTS


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=12
)


@settings(derandomize=True, deadline=None)
@given(st.fixed_dictionaries({"points": VALUES}, optional=dict.fromkeys(["closed", "timing", "version"], VALUES)))
def test_any_json_is_a_path_or_an_input_error(fields):
    with suppress(InputError):
        assert np.isfinite(Trajectory.from_json(json.dumps(fields), "p").sample(5)).all()
