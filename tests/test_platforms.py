"""What Windows would do otherwise, as far as another system can tell."""

import ast
import ntpath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.main import get_command
from typer.testing import CliRunner

from panoroam import InputError
from panoroam.cli.commands import app
from panoroam.comfy_nodes import names

from conftest import REPOSITORY

OUTSIDE = ["../a", "a/../../b", "..\\a", "a\\..\\..\\b", "/a", "\\a", "C:\\a", "C:a", "\\\\server\\share\\a", "//s/a/b"]
ONLY_ELSEWHERE = [
    "NUL",
    "a/con.png",
    "aux/a",
    "Com1 .x",
    "LPT²",
    "CONOUT$",
    "ab.png:stream",
    "a./b",
    ".. /a",
    "a?",
    "a\nb",
]


@pytest.mark.parametrize("windows", [False, True])
def test_a_workflows_names_stay_inside(monkeypatch, windows):
    monkeypatch.setattr(names, "WINDOWS", windows)
    for name in *OUTSIDE, "\\\\?\\C:\\a", "\\\\.\\pipe\\a":
        with pytest.raises(InputError, match="outside ComfyUI's input folder"):
            names.inside(name, "input", "")
    for name in "", ".", "a\0b", *ONLY_ELSEWHERE * windows:
        with pytest.raises(InputError, match="cannot be a file's name"):
            names.inside(name, "input", "")
    for name in "全景 1/é.PNG", "console/a..b", "%year%/com10", *ONLY_ELSEWHERE * (not windows):
        assert names.inside(name, "input", "") == name
    assert names.inside("a\\.\\con/", "output", "", "_.ply") == "a/con"


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["a", "C", ":", ".", "..", " ", "/", "\\", "?"]), max_size=8).map("".join))
def test_no_name_that_passes_leads_out_on_windows(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(names, "WINDOWS", True)
        try:
            passed = names.inside(name, "input", "")
        except InputError:
            return
    assert ntpath.normpath(ntpath.join("D:\\input", passed)).startswith("D:\\input\\")


def sources():
    for folder in "core", "cli", "comfy_nodes", "train":
        for file in (REPOSITORY / folder).rglob("*.py"):
            yield from ((file, node) for node in ast.walk(ast.parse(file.read_bytes())))


def test_nothing_needs_posix_or_a_narrow_file_name():
    """OpenCV's readers cannot open a name outside the code page, and Windows cannot fork."""
    barred = {"fcntl", "resource", "pwd", "termios", "os.fork", "os.getuid", "os.sched_getaffinity", "os.killpg"}
    barred |= {"os.symlink", "os.link", "os.rename", "signal.SIGKILL", "signal.alarm", "cv2.imread", "cv2.imwrite"}
    used = [
        (file.name, ast.unparse(node))
        for file, node in sources()
        if isinstance(node, ast.alias | ast.Attribute) and ast.unparse(node) in barred
    ]
    assert not used


def test_a_western_code_page_can_take_all_that_is_printed(tmp_path, monkeypatch):
    def helps(command, *words):
        yield *words, "--help"
        for name, inner in getattr(command, "commands", {}).items():
            yield from helps(inner, *words, name)

    (vae := tmp_path / "模型/Wan2.1_VAE.pth").parent.mkdir()
    vae.touch()
    monkeypatch.setenv("PANOROAM_MODELS", str(vae.parent))
    for words in *helps(get_command(app)), ["models"], ["models", "locate", "vae"]:
        result = CliRunner(charset="cp1252").invoke(app, words)
        assert result.exit_code == 0, words
    assert result.stdout_bytes.decode().strip() == str(vae)
