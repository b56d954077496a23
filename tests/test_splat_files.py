"""Splat files against other people's readers and writers, and the readers against damaged files."""

import gzip
import json
import struct
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData
from scipy.spatial import KDTree
from scipy.special import sph_harm_y

import panoroam
from panoroam.core.base.targets import Axes, ExportSettings
from panoroam.core.jobs.export import save_splats
from panoroam.core.splat.formats import read_splats
from panoroam.core.splat.splats import BLOCK

from splat_room import Cloud, splat_transform
from test_rendering import cloud

FILES = {"a.ply": 3, "a.splat": 3, "v2.spz": 2, "v3.spz": 3, "v4.spz": 4}
# Right, down and forward, as coordinates in each frame.
FRAMES = {
    "rdf": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "rub": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "ruf": [[1, 0, 0], [0, -1, 0], [0, 0, 1]],
    "luf": [[-1, 0, 0], [0, -1, 0], [0, 0, 1]],
    "rfu": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "lbu": [[-1, 0, 0], [0, 0, -1], [0, -1, 0]],
}


def shiny(count, seed, coefficients=15):
    harmonics = np.random.default_rng(seed).uniform(-0.3, 0.3, (count, coefficients, 3))
    return replace(cloud(count, seed), harmonics=torch.tensor(harmonics).float() if coefficients else None)


def save(splats, folder, name):
    save_splats(splats, folder / name, ExportSettings(spz_version=FILES[name]))
    return folder / name


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return save(shiny(300, 0), tmp_path_factory.mktemp("source"), "a.ply")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return {name: save(shiny(12, 1, 3), folder, name) for name in FILES}


def assert_same(found, wanted, position=2e-4, shape=0.08, colour=0.005, harmonics=0.005):
    """As sets. `shape` is relative to each covariance."""
    gaps, index = KDTree(found.means).query(wanted.means)
    assert len(found.means) == len(wanted.means)
    assert gaps.max() < 1.2 * position
    errors = np.linalg.norm(found.covariances[index] - wanted.covariances, axis=(1, 2))
    assert (errors / np.linalg.norm(wanted.covariances, axis=(1, 2))).max() < shape
    np.testing.assert_allclose(found.opacities[index], wanted.opacities, atol=0.003)
    np.testing.assert_allclose(found.colours[index].clip(0, 1), wanted.colours.clip(0, 1), atol=colour)
    if harmonics:
        shared = found.harmonics[index][..., : wanted.harmonics.shape[2]]
        np.testing.assert_allclose(shared.clip(-1, 1), wanted.harmonics.clip(-1, 1), atol=harmonics)


@pytest.mark.parametrize(
    ("name", "options", "tolerances"),
    [
        ("a.ply", {"pad": True}, {"shape": 1e-4}),
        ("a.spz", {"spz_version": 2}, {"shape": 0.25}),
        ("a.spz", {"spz_version": 3}, {}),
        ("a.spz", {"spz_version": 4}, {}),
        ("a.splat", {}, {"harmonics": None}),
        ("a.glb", {}, {"shape": 1e-4}),
    ],
)
def test_playcanvas_finds_the_same_splats_the_same_way_up(source, tmp_path, name, options, tolerances):
    written = panoroam.export(source, out=tmp_path / name, **options)
    assert_same(Cloud(splat_transform(written, tmp_path / "back.ply")), Cloud(source), **tolerances)


@pytest.mark.parametrize("name", ["a.splat", "v2.spz", "v3.spz", "v4.spz"])
def test_our_readers_agree_with_playcanvas(small, tmp_path, name):
    ours = panoroam.export(small[name], out=tmp_path / "ours.ply")
    theirs = splat_transform(small[name], tmp_path / "theirs.ply")
    assert_same(Cloud(ours), Cloud(theirs), position=1e-6, shape=0.02, colour=1e-4, harmonics=1e-6)


@pytest.mark.parametrize("name", ["playbot_v3.spz", "playbot_v4.spz"])
def test_the_playbot_files_hold_one_splat(shared, tmp_path, name):
    read = panoroam.export(shared / "data/splats" / name, input_axes="rub", out=tmp_path / "a.ply")
    # Their writer keeps four or five bits of view-dependent colour.
    assert_same(Cloud(read), Cloud(shared / "data/splats/playbot.ply"), harmonics=0.07)


def test_a_glb_is_y_up_and_follows_the_extension(source, tmp_path):
    data = panoroam.export(source, out=tmp_path / "a.glb").read_bytes()
    _, _, total, length = struct.unpack_from("<4sIII", data)
    document = json.loads(data[20 : 20 + length])
    (primitive,) = document["meshes"][0]["primitives"]
    assert (total, primitive["mode"], document["extensionsUsed"]) == (len(data), 0, ["KHR_gaussian_splatting"])
    assert "KHR_gaussian_splatting:SH_DEGREE_3_COEF_6" in primitive["attributes"]
    highest = document["accessors"][primitive["attributes"]["POSITION"]]["max"]
    np.testing.assert_allclose(highest, (Cloud(source).means * [-1, -1, 1]).max(0), atol=1e-6)


def test_a_far_sky_does_not_wrap(tmp_path):
    splats = shiny(50, 2)
    splats.means[:3] = torch.tensor([[3000.0, 0, 0], [0, -7000, 1], [2047.9999, 5, 5]])
    wanted = Cloud(save(splats, tmp_path, "a.ply"))
    assert_same(Cloud(splat_transform(save(splats, tmp_path, "v3.spz"), tmp_path / "b.ply")), wanted, position=1e-3)
    splats.means[0] = 1e9
    with pytest.raises(panoroam.InputError, match="cannot hold"):
        save(splats, tmp_path, "v4.spz")
    assert not (tmp_path / "v4.spz").exists()


def shine(harmonics, rays):
    """[N, 3, R] view-dependent colour, from SciPy's complex harmonics."""
    polar, azimuth = np.arccos(rays[:, 2]), np.arctan2(rays[:, 1], rays[:, 0])
    waves = [(m, sph_harm_y(n, abs(m), polar, azimuth)) for n in (1, 2, 3) for m in range(-n, n + 1)]
    return harmonics @ np.array([(wave.imag if m < 0 else wave.real) * (2**0.5 if m else 1) for m, wave in waves])


@pytest.mark.parametrize("axes", get_args(Axes))
def test_other_axes_turn_positions_shapes_and_view_dependent_colour(source, tmp_path, axes):
    before, after = Cloud(source), Cloud(panoroam.export(source, out=tmp_path / "a.ply", axes=axes))
    turn, rays = np.array(FRAMES[axes]).T, np.random.default_rng(1).normal(size=(20, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    np.testing.assert_allclose(after.means, before.means @ turn.T, atol=1e-6)
    np.testing.assert_allclose(after.covariances, turn @ before.covariances @ turn.T, atol=1e-5)
    np.testing.assert_allclose(shine(after.harmonics, rays @ turn.T), shine(before.harmonics, rays), atol=1e-5)
    back = panoroam.export(tmp_path / "a.ply", out=tmp_path / "b.ply", input_axes=axes)
    assert_same(Cloud(back), before, shape=1e-4, harmonics=1e-5)


@pytest.mark.parametrize(
    ("target", "suffix", "axes", "record"),
    [
        ("supersplat", ".ply", "rdf", 104),
        ("unity", ".ply", "ruf", 248),
        ("unreal", ".ply", "rdf", 248),
        ("blender", ".ply", "lbu", 248),
        ("web", ".spz", "rdf", None),
        ("quest", ".spz", "rdf", None),
    ],
)
def test_a_target_picks_format_axes_and_padding(small, tmp_path, target, suffix, axes, record):
    written = panoroam.export(small["a.ply"], out=tmp_path / "scene", target=target)
    assert written == tmp_path / f"scene{suffix}"
    found, wanted = Cloud(splat_transform(written, tmp_path / "back.ply")), Cloud(small["a.ply"])
    np.testing.assert_allclose(found.means, wanted.means @ FRAMES[axes], atol=2e-4)
    if record:
        assert PlyData.read(written)["vertex"].data.itemsize == record
        assert not found.harmonics[..., 3:].any()


def test_a_suffix_or_an_option_overrides_the_target(small, tmp_path):
    for options, version in ({}, 2), ({"spz_version": 3}, 3):
        written = panoroam.export(small["a.ply"], out=tmp_path / "a.spz", target="unity", force=True, **options)
        assert gzip.decompress(written.read_bytes())[:8] == b"NGSP" + struct.pack("<I", version)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(list(FILES)),
    st.integers(1, 40),
    st.integers(0, 999),
    st.sampled_from([0, 3, 8, 15]),
    st.floats(-2, 4).map(lambda power: 10**power),
)
def test_reading_undoes_writing_at_any_size(tmp_path_factory, name, count, seed, coefficients, reach):
    splats = shiny(count, seed, coefficients)
    splats = replace(splats, means=reach * splats.means)
    back = read_splats(save(splats, tmp_path_factory.getbasetemp(), name))
    gaps, index = KDTree(back.means).query(splats.means)
    assert len(back) == count
    assert gaps.max() < min(3e-4, 7e-4 * reach) + 1e-6 * reach
    np.testing.assert_allclose(back.scales[index], splats.scales, rtol=0.033)
    np.testing.assert_allclose(back.colours[index], splats.colours, atol=0.004)
    assert (back.quats[index] * splats.quats).sum(1).abs().min() > (0.99 if name == "v2.spz" else 0.9999)
    if coefficients and name != "a.splat":
        np.testing.assert_allclose(back.harmonics[index], splats.harmonics, atol=0.004)


@pytest.mark.parametrize("name", FILES)
def test_a_scene_of_several_blocks_comes_back_in_order(tmp_path, name):
    splats = shiny(2 * BLOCK + 5, 3, 3)
    splats.quats[:3] = torch.tensor([[1, 0, 0, 0], [-0.5, 0.5, 0.5, -0.5], [0, 0.5**0.5, 0, -(0.5**0.5)]])  # ties
    back = read_splats(save(splats, tmp_path, name))
    if name == "a.splat":  # the largest first
        x, y, z = splats.scales.T
        splats = splats.where((x * y * z * splats.opacities).argsort(descending=True, stable=True))
    torch.testing.assert_close(back.means, splats.means, atol=2e-4, rtol=0)
    torch.testing.assert_close(back.colours, splats.colours, atol=0.004, rtol=0)
    assert (back.quats * splats.quats).sum(1).abs().min() > (0.99 if name == "v2.spz" else 0.9999)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(list(FILES)), st.integers(0, 450), st.integers(0, 8), st.binary(max_size=8), st.booleans())
def test_a_damaged_file_is_splats_or_an_input_error(small, name, start, removed, added, inside):
    data, inside = small[name].read_bytes(), inside and name in ("v2.spz", "v3.spz")
    data = gzip.decompress(data) if inside else data
    data, damaged = data[:start] + added + data[start + removed :], small[name].with_stem("damaged")
    damaged.write_bytes(gzip.compress(data) if inside else data)
    with suppress(panoroam.InputError):
        assert read_splats(damaged).table().isfinite().all()


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_short_is_refused(small, tmp_path, name):
    data = small[name].read_bytes()
    for kept in (0, 3, 17, 41, len(data) // 2 + 1, len(data) - 5, len(data) - 1):
        (tmp_path / name).write_bytes(data[:kept])
        with pytest.raises(panoroam.InputError):
            read_splats(tmp_path / name)


def header(version, count, streams=0):
    return struct.pack("<4sIIBBBB", b"NGSP", version, count, 0, 12, 0, streams)


def zstd_file(count):
    zeros = zstandard.compress(bytes(4 * 10**7))
    return header(4, count, 5) + struct.pack("<I12x", 32) + struct.pack("<QQ", len(zeros), 2**60) * 5 + zeros * 5


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(header(3, 2**32 - 1)), "too many"),
        (lambda: gzip.compress(header(3, 2 * 10**6) + bytes(4 * 10**7), 1), "too many"),
        (lambda: gzip.compress(header(3, 10) + bytes(4 * 10**7), 1), "does not end"),
        (lambda: zstd_file(2**32 - 1), "too many"),
        (lambda: zstd_file(10), "does not end"),
        (lambda: header(4, 10, 5) + struct.pack("<I12x", 32) + struct.pack("<QQ", 2**64 - 1, 90) * 5, "spz"),
        (lambda: gzip.compress(header(9, 10)), "version 9"),
        (lambda: gzip.compress(b"a text, and not splats"), "is not an .spz"),
    ],
)
def test_a_bomb_or_a_false_claim_is_refused_before_memory_is_spent(tmp_path, make, cause):
    (tmp_path / "a.spz").write_bytes(make())
    tracemalloc.start()
    try:
        with pytest.raises(panoroam.InputError, match=cause):
            read_splats(tmp_path / "a.spz")
        assert tracemalloc.get_traced_memory()[1] < 2 * 10**6
    finally:
        tracemalloc.stop()


def test_noise_is_not_taken_for_a_dot_splat(tmp_path):
    (tmp_path / "a.splat").write_bytes(np.random.default_rng(0).bytes(3200))
    with pytest.raises(panoroam.InputError, match="does not hold splats"):
        read_splats(tmp_path / "a.splat")
