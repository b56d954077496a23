"""Installed away from the checkout, the package must be whole. It borrows this environment's libraries."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import av
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from plyfile import PlyData

from panoroam.core.base.version import VERSION

from conftest import REPOSITORY, required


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


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.accept)])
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


def listed(folder):
    lines = (line.partition("#")[0].strip() for line in (folder / "requirements.txt").read_text("utf-8").splitlines())
    return [Requirement(line) for line in lines if line]


def caps(requirement):
    return any(part.operator not in (">=", ">", "!=") for part in requirement.specifier)


def with_what_they_need(requirements):
    """Each installed package, and its own requirements."""
    found = {}
    while requirements:
        if (name := canonicalize_name(requirements.pop().name)) not in found:
            own = map(Requirement, metadata.requires(name) or [])
            found[name] = [need for need in own if not need.marker or need.marker.evaluate({"extra": ""})]
            requirements += found[name]
    return found


def test_requirements_have_no_upper_bound_and_cover_what_is_imported():
    assert not list(filter(caps, listed(REPOSITORY)))
    trees = (ast.parse(file.read_bytes()) for folder in ("core", "cli") for file in (REPOSITORY / folder).rglob("*.py"))
    imported = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            imported.add((getattr(node, "module", None) or node.names[0].name).partition(".")[0])
    extras = re.findall(r"(?m)^(?!dev)\w+ = \[.*\]$", (REPOSITORY / "pyproject.toml").read_text("utf-8"))
    optional = {"triton", *re.findall(r'"(\w+)', " ".join(extras))}
    homes, installed = metadata.packages_distributions(), with_what_they_need(listed(REPOSITORY))
    for name in imported - sys.stdlib_module_names - optional:
        assert installed.keys() & set(map(canonicalize_name, homes.get(name, [name]))), name


@pytest.mark.accept
def test_installing_only_adds_to_a_fresh_host():
    """It has the newest releases that it allows, so only a cap in what we add could change one."""
    host, ours = (with_what_they_need(listed(folder)) for folder in (required(REPOSITORY / ".comfyui"), REPOSITORY))
    assert "numba" in ours.keys() - host.keys()
    for cap in (need for name in ours.keys() - host.keys() for need in ours[name] if caps(need)):
        if (name := canonicalize_name(cap.name)) in host:
            said = run(sys.executable, "-m", "pip", "index", "versions", name, cwd=REPOSITORY)
            own = [need for needs in host.values() for need in needs if canonicalize_name(need.name) == name]
            releases = re.search("Available versions: (.*)", said)[1].split(", ")
            assert next(one for one in releases if all(one in need.specifier for need in own)) in cap.specifier, cap
