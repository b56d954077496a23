from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plyfile import PlyData, PlyElement
from scipy.spatial.transform import Rotation

import panoroam
from panoroam.core.splat.ply import read_ply, write_ply

from test_rendering import cloud

TO_FILE = np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]])


def columns(rows, *names):
    return np.stack([rows[name] for name in names], 1)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("ply") / "a.ply"
    write_ply(cloud(20, 0), path)
    return path


def test_another_reader_finds_the_same_gaussians(written):
    splats, rows = cloud(20, 0), PlyData.read(written)["vertex"].data
    names = "x y z nx ny nz f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
    assert rows.dtype.names == tuple(names.split())
    np.testing.assert_allclose(columns(rows, *"xyz"), splats.means.numpy() @ TO_FILE.T)
    np.testing.assert_allclose(1 / (1 + np.exp(-rows["opacity"])), splats.opacities, atol=1e-5)
    np.testing.assert_allclose(0.5 + 0.28209479 * rows["f_dc_1"], splats.colours[:, 1], atol=1e-6)
    np.testing.assert_allclose(np.exp(rows["scale_2"]), splats.scales[:, 2], rtol=1e-5)
    turned = Rotation.from_quat(columns(rows, "rot_1", "rot_2", "rot_3", "rot_0")).as_matrix()
    expected = TO_FILE @ Rotation.from_quat(splats.quats[:, [1, 2, 3, 0]].numpy()).as_matrix()
    np.testing.assert_allclose(turned, expected, atol=1e-5)


def test_reading_undoes_writing(written):
    back, splats = read_ply(written), cloud(20, 0)
    torch.testing.assert_close(back.means, splats.means)
    torch.testing.assert_close((back.quats * splats.quats).sum(1).abs(), torch.ones(20))


def test_export_keeps_everything_in_a_file_from_another_tool(shared, tmp_path):
    source = shared / "data/splats/playbot.ply"
    before = PlyData.read(source)["vertex"].data
    after = PlyData.read(panoroam.export(source, out=tmp_path / "out.PLY"))["vertex"].data
    plain = [name for name in before.dtype.names if not name.startswith(("rot", "opacity"))]
    assert "f_rest_23" in plain
    np.testing.assert_allclose(columns(after, *plain), columns(before, *plain), atol=1e-5)
    np.testing.assert_allclose(np.tanh(after["opacity"] / 2), np.tanh(before["opacity"] / 2), atol=1e-5)
    a, b = (Rotation.from_quat(columns(rows, "rot_1", "rot_2", "rot_3", "rot_0")) for rows in (before, after))
    assert (a * b.inv()).magnitude().max() < 1e-5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"vertex 20", b"vertex 99999999999", "ends before"),
        (b"vertex 20", b"vertex 0", "no splat"),
        (b"binary_little_endian", b"ascii", "stored as ascii"),
        (b"float opacity", b"float alpha", "no opacity"),
        (b"ply\n", b"\x1f\x8b", "not a .ply"),
    ],
)
def test_a_wrong_file_is_named(written, tmp_path, old, new, cause):
    (tmp_path / "b.ply").write_bytes(written.read_bytes().replace(old, new))
    with pytest.raises(panoroam.InputError, match=cause):
        read_ply(tmp_path / "b.ply")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, 900), st.integers(0, 40), st.binary(max_size=12))
def test_a_damaged_file_is_splats_or_an_input_error(written, start, removed, added):
    data, damaged = written.read_bytes(), written.with_name("damaged.ply")
    damaged.write_bytes(data[:start] + added + data[start + removed :])
    with suppress(panoroam.InputError):
        assert read_ply(damaged).table().isfinite().all()


def test_properties_of_any_type_and_order_are_read_and_broken_splats_left_out(written, tmp_path):
    rows = PlyData.read(written)["vertex"].data
    kinds = [("flag", "u1"), *((name, "f8" if name == "opacity" else "f4") for name in rows.dtype.names[::-1])]
    mixed = np.zeros(len(rows), kinds)
    for name in rows.dtype.names:
        mixed[name] = rows[name]
    mixed["y"][0], mixed["scale_1"][1], mixed["f_dc_2"][2], mixed["opacity"][3] = np.nan, np.nan, np.inf, np.nan
    for index in range(4):
        mixed[f"rot_{index}"][4] = 0
    mixed["rot_2"][5], mixed["scale_0"][6], mixed["x"][7] = np.inf, 21, -1e13
    PlyData([PlyElement.describe(mixed, "vertex")]).write(tmp_path / "a.ply")
    torch.testing.assert_close(read_ply(tmp_path / "a.ply").table(), read_ply(written).table()[8:])
