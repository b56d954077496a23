"""`panoroam video` on the tiny golden weights: what it writes, resumes and refuses."""

import json
import logging
import os
import shutil
import subprocess
import sys
import time

import av
import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.base.models import MODELS
from panoroam.core.base.settings import SamplerSettings
from panoroam.core.omniroam import pixels
from panoroam.core.omniroam.checkpoint import read_checkpoint
from panoroam.core.omniroam.codec import Codec
from panoroam.core.omniroam.model import load_model
from panoroam.core.omniroam.network import Conditions, Network
from panoroam.core.omniroam.preview import sample
from panoroam.core.trajectory.trajectory import read_trajectory

import golden

QUICK = {"width": 64, "steps": 2}
REFINE = {"path": "s_curve", "stage": "refine", "speed": 3, "refine_width": 96, **QUICK}


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    """The models and the default prompts' embeddings, but no text encoder."""
    root = golden.release(tmp_path_factory.mktemp("models"))
    golden.cache_prompts(root / "cache/prompts", MODELS["text-encoder"].file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PANOROAM_MODELS", str(root))
        patch.setenv("PANOROAM_CACHE", str(root / "cache"))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")  # for commands: only a CPU repeats itself to the bit
        yield root


@pytest.fixture
def pano(box_files):
    return box_files[0]


@pytest.fixture
def calls(monkeypatch):
    """The latents and conditions of every call of a network."""
    seen, predict = [], Network.predict

    def spy(self, latents, timestep, texts, conditions, *arguments, **options):
        seen.append((self.spec.stage, latents.cpu(), conditions))
        return predict(self, latents, timestep, texts, conditions, *arguments, **options)

    monkeypatch.setattr(Network, "predict", spy)
    return seen


def decode(path):
    with av.open(str(path)) as file:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def pieces(folder, stage):
    return sorted((folder / "work").glob(f"{stage}-*.mp4"), key=lambda file: file.stat().st_mtime_ns)


def test_preview_then_refine_then_one_segment_again(pano, tmp_path, calls, caplog):
    caplog.set_level(logging.INFO, "panoroam")
    panoroam.video(pano, out=tmp_path, path="s_curve", speed=3, **QUICK)
    assert decode(tmp_path / "preview.mp4").shape == (81, 32, 64, 3)
    assert calls[0][2].speed.item() == pytest.approx(np.log2(3), abs=0.01)
    assert "Preview will take about" in caplog.text

    calls.clear()
    report = panoroam.video(pano, out=tmp_path, **REFINE)
    assert [call[0] for call in calls] == ["refine"] * 3 * 2
    assert report == json.loads((tmp_path / "refine.report.json").read_text())
    assert decode(tmp_path / "refine.mp4").shape == (report["videos"][0]["frames"], 48, 96, 3) == (241, 48, 96, 3)
    (source,), (preview,) = pieces(tmp_path, "source"), pieces(tmp_path, "preview")
    assert np.array_equal(decode(source), decode(preview))
    fast, slow = (read_trajectory(tmp_path / f"{stage}.path.json").points for stage in ("preview", "refine"))
    assert np.allclose(slow[::80], fast[[0, 27, 53, 80]], atol=1e-5)

    calls.clear()
    before = decode(tmp_path / "refine.mp4").astype(int)
    with pytest.raises(panoroam.InputError, match="already exists"):
        panoroam.video(pano, out=tmp_path, redo="2=17", **REFINE)
    panoroam.video(pano, out=tmp_path, redo="2=17", force=True, **REFINE)
    change = np.abs(decode(tmp_path / "refine.mp4") - before).mean((1, 2, 3))
    assert len(calls) == 2
    assert change[81:160].min() > 2 * np.delete(change, np.s_[70:171]).max()


@pytest.mark.parametrize(("enlarge", "wrap"), [("bilinear", True), ("bicubic", False)])
def test_a_chosen_preview_is_refined_as_the_contract_says(pano, tmp_path, enlarge, wrap):
    """Rebuilt by hand from the parts that the golden tests prove."""
    panoroam.video(pano, out=tmp_path, path="left", speed=2, **QUICK)
    options = {"stage": "refine", "preset": "paper", "steps": 2, "refine_width": 96, "enlarge": enlarge, "wrap": wrap}
    panoroam.video(tmp_path / "preview.mp4", out=tmp_path, seed=3, device="cpu", **options)
    assert np.allclose(read_trajectory(tmp_path / "refine.path.json").points[-1], [0, 0, -3.2])

    cpu, g, (lossless,) = torch.device("cpu"), golden.tensors("preview"), pieces(tmp_path, "preview")
    codec = Codec(golden.tensors("weights_vae"), "", cpu, torch.float32)
    model = load_model(read_checkpoint(golden.folder() / "weights_refine.safetensors"), cpu, torch.float32)
    clip = torch.cat([pixels.fit(pixels.from_bytes(frame), 48, 96) for frame in decode(lossless)])
    clip = pixels.degrade(clip, 32, 64) if enlarge == "bicubic" else clip
    source = codec.encode([clip]) * golden.tensors("tables")["mask21.2"][1][:, None, None]
    scene = codec.encode([pixels.soften(clip, 32, 64)]).mean((3, 4)).mT  # one tile holds all of it
    noise, contexts = torch.randn(source.shape, generator=torch.manual_seed(3)), [g["context_pos"], g["context_neg"]]
    with model.running(0) as network:
        settings = SamplerSettings(2, "euler", shift=5)
        *_, last = sample(model, network, noise, source, contexts, Conditions(scene=scene), settings)
    expected = pixels.to_bytes(torch.cat(list(codec.decode([last.latents], wrap))))
    assert np.abs(decode(pieces(tmp_path, "refine")[1]) - expected.astype(int)).max() <= 1


def test_a_long_path_is_a_chain_and_several_seeds_differ(pano, tmp_path, calls):
    line = panoroam.Trajectory(np.array([[0.0, 0, 0], [0, 0, 20]]))
    report = panoroam.video(pano, out=tmp_path, path=line, seed=5, seeds=2, width=64, steps=1)
    assert report["speeds"] == [6.25, 6.25]
    assert [(made["file"], made["frames"]) for made in report["videos"]] == [
        (f"preview-seed{s}.mp4", 161) for s in (5, 6)
    ]
    assert np.allclose(read_trajectory(tmp_path / "preview-seeds5-6.path.json").points[:, 2], np.linspace(0, 20, 161))
    assert np.allclose(calls[-1][2].camera[0, :, 3::4], [[0, 0, step] for step in range(21)])
    assert not np.allclose(calls[0][1][:, :, :21], calls[1][1][:, :, :21])

    # The second clip starts from the first one's last frame, as a run on that picture does.
    Image.fromarray(decode(pieces(tmp_path, "preview")[1])[-1]).save(tmp_path / "last.png")
    panoroam.video(tmp_path / "last.png", out=tmp_path / "on", path="right", width=64, steps=1)
    assert np.array_equal(calls[3][1][:, :, 21:], calls[4][1][:, :, 21:])

    panoroam.video(pano, out=tmp_path, path=line, seed=6, width=64, steps=1)
    assert len(calls) == 5
    assert (tmp_path / "preview.mp4").read_bytes() == (tmp_path / "preview-seed6.mp4").read_bytes()


def test_realtime_shows_frames_before_it_ends_and_can_be_refined(pano, tmp_path, calls):
    shown = []
    options = {"path": "forward", "stage": "refine", "refine_from": "realtime", "segments": 2, "refine_width": 96}
    panoroam.video(pano, out=tmp_path, on_frames=lambda f: shown.extend([len(calls)] * len(f)), **options, **QUICK)
    assert shown[:81] == [5] * 9 + [calls for calls in range(10, 36, 5) for _ in range(12)]
    assert len(decode(tmp_path / "refine.mp4")) == 161


def test_a_real_video_is_continued_or_refined(shared, tmp_path, calls):
    tunnel = shared / "data/panoramas/tunnel.mp4"  # 2:1 only as displayed
    panoroam.video(tunnel, out=tmp_path, path="forward", width=64, steps=1)
    source = calls[0][1][0, :, 21:]
    assert (source[:, -1] - source[:, -2]).abs().mean() > 1e-3
    with pytest.raises(panoroam.InputError, match="does not say how fast"):
        panoroam.video(tunnel, out=tmp_path, stage="refine")
    report = panoroam.video(tmp_path / "preview.mp4", out=tmp_path, stage="refine", refine_width=64, steps=1)
    assert report["videos"][0]["frames"] == 161  # its own speed, 2
    shutil.copy(tmp_path / "preview.mp4", tmp_path / "copy.mp4")
    shutil.rmtree(tmp_path / "work")
    panoroam.video(
        tmp_path / "copy.mp4", out=tmp_path, stage="refine", refine_width=64, steps=1, segments=1, force=True
    )
    assert not (tmp_path / "refine.path.json").exists()
    with pytest.raises(panoroam.InputError, match="would be replaced"):
        panoroam.video(tmp_path / "preview.mp4", out=tmp_path, path="left", force=True)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"steps": 3},
        {"speed": 3},
        {"path": "left"},
        {"wrap": False},
        {"negative_prompt": ""},
        {"width": 96},
    ],
)
def test_other_settings_never_reuse_a_piece(pano, tmp_path, change):
    for options in {}, change:
        panoroam.video(pano, out=tmp_path, force=True, **{"path": "forward", "width": 64, "steps": 1, **options})
    first, second = map(decode, pieces(tmp_path, "preview"))
    assert not np.array_equal(first, second)


def test_a_killed_refine_resumes_and_two_processes_agree_with_one(pano, tmp_path):
    def command(folder, *launcher):
        options = flags(REFINE | {"speed": 4, "steps": 8, "out": tmp_path / folder})
        return [sys.executable, *launcher, "-m", "panoroam", "video", str(pano), *options]

    def run(*arguments):
        return subprocess.run(command(*arguments), env=one_thread, check=True, capture_output=True, text=True).stderr

    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    run("whole")
    killed = subprocess.Popen(command("killed"), env=one_thread, stderr=subprocess.DEVNULL)
    while len(list(tmp_path.glob("killed/work/refine-*.lock"))) < 3:  # the third is under way
        assert killed.poll() is None
        time.sleep(0.01)
    killed.kill()
    killed.wait()
    assert len(pieces(tmp_path / "killed", "refine")) == 2
    assert not (tmp_path / "killed/refine.mp4").exists()
    assert "for 2 of 4 segments" in run("killed")
    log = run("shared", "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1")
    assert log.count("Refine...") == 2  # each process sampled
    assert len({(tmp_path / folder / "refine.mp4").read_bytes() for folder in ("whole", "killed", "shared")}) == 1


def test_a_cancelled_run_leaves_no_video(pano, tmp_path):
    def cancel(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        panoroam.video(pano, out=tmp_path, path="forward", progress=cancel, **QUICK)
    assert not list(tmp_path.rglob("*.mp4"))


def test_presets_are_compared(pano, tmp_path):
    result = CliRunner().invoke(
        app, ["eval", "presets", str(pano), *flags({"path": "loop", "width": 64, "out": tmp_path})]
    )
    assert result.exit_code == 0, result.output
    rows = json.loads((tmp_path / "presets.json").read_text())["presets"]
    assert rows["paper"]["psnr"] is None
    paper = decode(tmp_path / "paper.mp4").astype(float)
    for name in "standard", "draft":  # the files are lossy, so only roughly
        assert rows[name]["psnr"] == pytest.approx(
            10 * np.log10(255**2 / np.mean((decode(tmp_path / f"{name}.mp4") - paper) ** 2)), abs=5
        )
        assert f"{rows[name]['psnr']}" in result.stdout
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "draft.mp4",
        "paper.mp4",
        "presets.json",
        "standard.mp4",
        "work",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "Refine/refine.ckpt"}, "is the refine model"),
        ({"model": "Self-forcing/self-forcing.pt"}, "is the realtime model"),
        ({"stage": "refine", "refine_model": "Preview/preview.ckpt"}, "is the preview model"),
        ({"model": "Wan2.1_VAE.pth"}, "is a VAE"),
        ({"vae": "Preview/preview.ckpt"}, "is not the Wan 2.1 VAE"),
        ({"prompt": "not cached"}, "panoroam models fetch text-encoder"),
        ({"width": 100}, "multiple of 32"),
        ({"speed": "nan"}, "out of range"),
        ({"path": "sideways"}, "zigzag_forward"),
        ({"segments": 2}, "--stage refine"),
        ({"history": 2}, "not an option of preview"),
        ({"stage": "realtime", "speed": 6}, "only one"),
        ({"stage": "refine", "redo": "9=1"}, "from 1 to 2"),
        ({"stage": "refine", "redo": "three"}, "SEGMENT=SEED"),
        ({"stage": "refine", "seeds": 2}, "refine takes one"),
        ({"length": 1000, "speed": 1}, "625 clips"),
    ],
)
def test_bad_input_is_named_before_any_work(pano, tmp_path, installed, monkeypatch, options, message):
    monkeypatch.chdir(installed)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    result = CliRunner().invoke(
        app, ["video", str(pano), *flags({"path": "forward", "out": tmp_path / "out", **options})]
    )
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()
