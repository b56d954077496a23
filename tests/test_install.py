"""Installed away from the checkout, the package must be whole. It borrows this environment's libraries."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import av
import pytest
from plyfile import PlyData

from panoroam.core.base.version import VERSION

from conftest import REPOSITORY


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree, committed in a folder named as ComfyUI users will have it."""
    folder = tmp_path_factory.mktemp("source") / "ComfyUI-PanoRoam"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY).splitlines():
        if (REPOSITORY / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test"):
        run("git", *step.split(), cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo(clone, tmp_path, source):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, clone, cwd=tmp_path)
        requirement = tmp_path / f"panoroam-{VERSION}-py3-none-any.whl"
    venv.create(tmp_path / "env")
    paths = sysconfig.get_paths(vars={"base": tmp_path / "env"})
    python, command = (
        shutil.which(name, path=paths["scripts"]) or Path(paths["scripts"], name) for name in ("python", "panoroam")
    )
    run(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", requirement, cwd=tmp_path)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import panoroam; print(panoroam.__file__)", cwd=tmp_path).startswith(paths["purelib"])
    assert not Path(paths["purelib"], "panoroam/tests").exists()
    for file in *(clone / "core/splat/web").rglob("*.*"), *(clone / "comfy_nodes/web").rglob("*.*"):
        assert Path(paths["purelib"], "panoroam", file.relative_to(clone)).read_bytes() == file.read_bytes()

    run(command, "demo", "--width", "256", "--steps", "6", "--frames", "3", cwd=tmp_path)
    out = tmp_path / "panoroam-demo"
    assert PlyData.read(out / "scene.ply")["vertex"].count > 20_000
    assert (out / "preview.jpg").stat().st_size > 10_000
    with av.open(str(out / "walk.mp4")) as video:
        assert len(list(video.decode(video=0))) == 3
