"""`panoroam eval`, on the analytic room. No test depends on how good the small trained models are."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from skimage import data
from skimage.metrics import structural_similarity
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.base import models
from panoroam.core.base.judging import CircleSettings
from panoroam.core.base.models import JUDGES
from panoroam.core.evaluation import trajectories
from panoroam.core.evaluation.judges import Judges
from panoroam.core.evaluation.prompts import PROMPTS
from panoroam.core.evaluation.results import Row
from panoroam.core.evaluation.scene import circle
from panoroam.core.jobs.rig import Take
from panoroam.core.omniroam.clips import shape_clip
from panoroam.core.omniroam.spec import Spec
from panoroam.core.splat.ply import write_ply
from panoroam.core.splat.splats import Splats
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video
from panoroam.train.data.layout import write_walk

import random_models
import truth

TINY = Path(__file__).parent / "tiny"
WEIGHTS = {"model": "preview", "refine_model": "refine", "realtime_model": "self-forcing", "vae": "codec"}
WEIGHTS = {option: TINY / f"{name}.safetensors" for option, name in WEIGHTS.items()}
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    root = tmp_path_factory.mktemp("judges")
    torch.manual_seed(0)
    random_models.save_labeller(random_models.place(root, "clip"))
    shutil.copytree(TINY / "prompts", root / "cache/prompts")
    return root


@pytest.fixture(autouse=True)
def only_a_random_clip(request, shelf, monkeypatch):
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setenv("PANOROAM_MODELS", str(shelf))
        monkeypatch.setenv("PANOROAM_CACHE", str(shelf / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(shelf / "empty"))


def seen_from(places, height=32):
    return [truth.cast(np.array(place), truth.rays(height))[0] for place in places]


def ring(frames, turns=1):
    """Slow at both ends, where the floor's fine stripes would otherwise be all that a random CLIP sees."""
    angles = np.pi * turns * (1 - np.cos(np.linspace(0, np.pi, frames)))
    return np.stack([np.cos(angles) - 1, 0 * angles, np.sin(angles)], 1)


def filmed(frames, path, **options):
    write_video(frames, path, 30, **{"lossless": True} | options)
    return path


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    """Frames are 0.01 m apart, which is half of the usual step."""
    root, places = tmp_path_factory.mktemp("walks"), np.outer(np.arange(82) * 0.01, [-0.6, 0, 0.8])
    for name, way in ("a", 1), ("b", -1):
        write_walk(root / name, zip(way * places + 5, seen_from(way * places), [None] * 82, strict=True))
    (root / "split.json").write_text('{"train": ["b"], "test": ["a"]}')
    return root


@pytest.fixture(scope="module")
def autoencoder(walks, tmp_path_factory):
    file = tmp_path_factory.mktemp("faed") / "ae.safetensors"
    errors = panoroam.eval_autoencoder(walks, out=file, height=32, channels=4, steps=60, batch=4, pictures=8)
    assert errors["last"] < 0.7 * errors["first"]
    return file


def measured(frames, folder, **options):
    folder.mkdir(exist_ok=True)
    return panoroam.eval_video(filmed(frames, folder / "video.mp4"), out=folder, **options)


def test_a_true_loop_scores_well_above_a_drifting_walk(tmp_path):
    loop, drift = (measured(seen_from(ring(81, turns)), tmp_path / str(turns)) for turns in (1, 0.5))
    assert loop["metrics"]["video"]["loop"] > 5 > 1 > drift["metrics"]["video"]["loop"]
    curve = loop["curves"]["video"]["similarity"]
    assert curve[0] == curve[-1] == pytest.approx(1, abs=1e-4)
    assert 20 < np.argmin(curve) < 60


def test_a_frozen_video_is_reported_as_such_even_with_noise(tmp_path):
    still, rng = seen_from([[0, 0, 0]])[0], np.random.default_rng(0)
    video = filmed((still + rng.integers(2, size=still.shape, dtype=np.uint8) for _ in range(20)), tmp_path / "v.mp4")
    arguments = ["eval", "video", str(video), "--out", str(tmp_path)]
    shown = CliRunner().invoke(app, arguments)
    assert "Not measured: Loop consistency (the video is frozen)" in shown.stdout
    assert shown.stdout == (tmp_path / "metrics.md").read_text()
    assert json.loads((tmp_path / "metrics.json").read_text())["metrics"]["video"]["loop"] is None
    assert Image.open(tmp_path / "metrics.png").width > 400
    assert CliRunner().invoke(app, arguments).exit_code == 2


def test_a_video_against_its_truth(tmp_path, autoencoder):
    true = seen_from(ring(90))
    made = [frame + np.uint8(1 + index // 30) for index, frame in enumerate(true)]  # off by 1, 2 and then 3 levels
    options = {"truth": filmed(true, tmp_path / "true.mp4"), "autoencoder": autoencoder, "without": ["clip"]}
    result = measured(made, tmp_path / "near", **options)
    found = result["metrics"]["video"]
    for name, levels in ("psnr_25", 1), ("psnr_55", 2), ("psnr_75", 3):
        assert found[name] == pytest.approx(20 * math.log10(255 / levels), abs=1e-4)
    wang = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    ssims = [structural_similarity(a, b, **wang) for a, b in zip(made, true, strict=True)]
    assert (found["ssim"], found["ssim_81"]) == pytest.approx((np.mean(ssims), np.mean(ssims[:81])), abs=2e-5)
    assert "panoroam models fetch lpips" in result["not_measured"]["video"]["lpips"]
    assert result["judges"]["autoencoder"].startswith("ae.safetensors ")

    same, far = (
        measured(true, tmp_path / "same", **options),
        measured([f // 2 for f in true], tmp_path / "far", **options),
    )
    assert "infinite" in same["not_measured"]["video"]["psnr"]
    assert same["metrics"]["video"]["faed"] < found["faed"] < far["metrics"]["video"]["faed"] / 10
    with pytest.raises(panoroam.InputError, match="has 90 frames, and the video 89"):
        measured(made[1:], tmp_path / "short", **options)


def test_a_walk_is_the_truth_at_the_videos_speed(walks, tmp_path):
    frames = [frame + np.uint8(5) for frame in seen_from(np.outer(np.arange(11) * 0.06, [-0.6, 0, 0.8]))]
    found = measured(frames, tmp_path, truth=walks / "a", speed=3, without="clip")["metrics"]["video"]
    assert found["psnr"] == pytest.approx(20 * math.log10(255 / 5), abs=0.01)
    with pytest.raises(panoroam.InputError, match=r"is 0\.8 m long, and 1\.6 m"):
        measured(frames, tmp_path, truth=walks / "a", speed=8, force=True)


def test_a_mean_says_what_it_left_out():
    row = Row.mean_of([{"a": 1.0, "b": "no"}, {"a": "frozen", "b": "no"}, {"a": 2.0}], "videos")
    assert row == Row({"a": 1.5, "b": "no"}, {"a": "1 of 3 videos: frozen"})


@pytest.mark.parametrize("name", ["forward", "left", "s_curve", "loop"])
def test_a_chain_walks_the_previews_own_path(name):
    points = trajectories._shape_points(name, Spec("preview"), 8)
    assert len(points) == 161
    np.testing.assert_allclose(points[::8], shape_clip(name, Spec("preview"), 8).positions, atol=1e-3)


def test_the_protocol_runs_the_small_models_and_resumes(walks, autoencoder, tmp_path):
    options = {"speed": 2, "steps": 1, "autoencoder": autoencoder, "trajectories": ["loop", "truth"], **WEIGHTS}
    options |= {"methods": ["preview", "refine", "autoregressive", "realtime"], "out": tmp_path, "refine_width": 64}

    def stop(stage, done, total):
        if (stage, done) == ("Videos", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        panoroam.eval_trajectories(walks, progress=stop, **options)
    finished = {file: file.stat().st_mtime_ns for file in [*tmp_path.rglob("*.mp4"), *tmp_path.rglob("*.npz")]}
    result = panoroam.eval_trajectories(walks, **options)
    assert len(finished) > 10
    assert finished == {file: file.stat().st_mtime_ns for file in finished}
    assert [row["frames"] for row in result["metrics"].values()] == [21, 41, 41, 41]
    assert all(row["faed"] > 0 and row["psnr"] > 5 for row in result["metrics"].values())
    assert [(video["place"], video["trajectory"]) for video in result["videos"]][:2] == [("a", "loop"), ("a", "truth")]
    assert all(read_video(tmp_path / video["file"]).count == video["metrics"]["frames"] for video in result["videos"])


def test_a_perfect_model_gets_perfect_figures(walks, tmp_path, monkeypatch):
    """In place of sampling, the room is ray-cast along the clips that were asked for."""

    def run(roam):
        pieces = []
        for clip in roam.clips:
            places = np.linspace(clip.positions[0], clip.positions[-1], 21)
            pieces.append(tmp_path / f"{clip.positions.sum():.3f}.mp4")
            filmed([frame + np.uint8(2) for frame in seen_from(places)], pieces[-1])
        return [Take(pieces, 1)]

    monkeypatch.setattr(trajectories.Roam, "run", run)
    options = {"speed": 2, "methods": ["preview", "autoregressive"], "trajectories": "truth", **WEIGHTS}
    for row in panoroam.eval_trajectories(walks, out=tmp_path, **options)["metrics"].values():
        assert row["psnr"] == pytest.approx(20 * math.log10(255 / 2), abs=0.3)


def test_plain_panoramas_take_the_six_shapes(box_files, tmp_path):
    options = {"speed": 1, "steps": 1, "methods": "preview", "without": "clip", "out": tmp_path, **WEIGHTS}
    result = panoroam.eval_trajectories(box_files[0].parent, **options)
    assert len({video["file"][-12:] for video in result["videos"]}) == 6
    assert result["not_measured"]["preview"]["psnr"] == "there is no true video"
    with pytest.raises(panoroam.InputError, match="no true path"):
        panoroam.eval_trajectories(box_files[0].parent, trajectories=["truth"], force=True, **options)


def test_the_circle():
    cameras = circle(2.0, CircleSettings())
    places, ahead = np.array([c.position for c in cameras]), np.array([c.axes[2] for c in cameras])
    np.testing.assert_allclose(np.hypot(places[:, 0], places[:, 2]), 2, rtol=1e-5)
    np.testing.assert_allclose(places[:, ::2].mean(0), 0, atol=1e-5)
    assert 0.1 < np.abs(places[:, 1]).max() <= 0.2
    assert (len(cameras), np.linalg.norm(ahead.mean(0)) < 0.4) == (20, True)


def save_box(path, open_side=False, backdrop=False):
    """Grey splats on a box 8 x 3 x 4 m: 2 m to the nearest wall, and 1.5 m to the floor."""
    points = trimesh.creation.box([8, 3, 4]).subdivide_to_size(0.15).vertices
    points, scale = points[points[:, 2] < (1.99 if open_side else 9)], [0.08]
    if backdrop:
        points, scale = (
            np.vstack([points, 300 * trimesh.creation.icosphere(3).vertices]),
            [0.08] * len(points) + [40] * 642,
        )
    ones = torch.ones(len(points), 1)
    scales = torch.tensor(scale)[:, None] * ones.repeat(1, 3)
    write_ply(
        Splats(torch.tensor(points).float(), scales, ones * torch.eye(4)[0], ones[:, 0], ones.repeat(1, 3) / 2), path
    )
    return path


def test_any_tools_splats_are_seen_in_their_own_axes(tmp_path):
    options = {"size": 64, "views": 6, "out": tmp_path, "force": True}
    result = panoroam.eval_scene(save_box(tmp_path / "box.ply"), prompt="a grey room", **options)
    assert result["settings"]["radius"] == pytest.approx(0.6, abs=0.02)
    assert result["metrics"]["scene"]["holes"] == 0
    assert result["metrics"]["scene"]["clip"] is not None
    assert "--brisque" in result["not_measured"]["scene"]["brisque"]
    options["without"] = ["clip"]
    panoroam.export(tmp_path / "box.ply", out=tmp_path / "box.spz", axes="rfu")  # z is up
    for axes, radius in ("rfu", 0.6), ("rdf", 0.45):
        found = panoroam.eval_scene(tmp_path / "box.spz", input_axes=axes, **options)["settings"]["radius"]
        assert found == pytest.approx(radius, abs=0.02)


def test_holes_gaps_and_psnr_against_a_mesh(tmp_path):
    mesh = trimesh.creation.box([8, 3, 4]).apply_translation([10, 1.5, 0])
    mesh.visual.vertex_colors = 0, 0, 0, 255
    mesh.export(tmp_path / "box.glb")
    options = {"size": 64, "views": 8, "mesh": tmp_path / "box.glb", "origin": (10, 1.5, 0), "without": ["clip"]}
    results = [
        panoroam.eval_scene(save_box(tmp_path / "box.ply", *faults), out=tmp_path, force=True, **options)
        for faults in ((), (True,), (True, True))
    ]
    whole, broken, hidden = (result["metrics"]["scene"] for result in results)
    assert whole["psnr"] == pytest.approx(20 * math.log10(2), abs=0.1)  # mid-grey against black
    assert whole["holes"] == whole["gaps"] == hidden["holes"] == 0

    def through_the_missing_wall(camera):
        hits = camera.position + camera.rays() * ((2 - camera.position[2]) / camera.rays()[..., 2:])
        return np.mean((camera.rays()[..., 2] > 0) & (np.abs(hits[..., :2]) < [3.85, 1.35]).all(-1))  # less its rim

    expected = 100 * np.mean([through_the_missing_wall(c) for c in circle(0.6, CircleSettings(views=8, size=64))])
    assert (broken["holes"], broken["gaps"], hidden["gaps"]) == pytest.approx((expected,) * 3, rel=0.15)


def test_there_are_sixty_prompts():
    assert len(set(PROMPTS)) == len(PROMPTS) == 60


@pytest.fixture
def pretend_scenes(monkeypatch):
    """In place of building, which other tests cover: a box, and a record of what was asked."""
    asked = []

    def scene(panorama, out, **options):
        if "cave" in options["prompt"]:
            raise panoroam.InputError("depth", "there is no free space", "Check it")
        asked.append(options)
        out.mkdir(parents=True)
        save_box(out / "scene.ply", open_side=options["steps"] == 0)
        (out / "report.json").write_text('{"stages": {"fit": {"seconds": 90}}, "region": {"reachable_hole_rate": 0}}')

    monkeypatch.setattr("panoroam.core.evaluation.scenes.scene", scene)
    return asked


def test_each_ablation_changes_one_thing_and_none_is_built_twice(pretend_scenes, tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("a cave\r\n\r\n../a hall|\r\n", "utf-16")
    (adapter := tmp_path / "adapter.safetensors").write_text("first")
    options = {"out": tmp_path, "size": 64, "views": 4, "without": "clip", "force": True}
    result = panoroam.eval_ablations(prompts, adapter=adapter, **options)
    full, *others = pretend_scenes
    changes = [{name: value for name, value in other.items() if value != full[name]} for other in others]
    assert changes == [
        {"planner": "ring"},
        {"adapter": None},
        {"upscale": False},
        {"objects": "geometry"},
        {"steps": 0},
    ]
    assert [row["holes"] > 0 for row in result["metrics"].values()] == [False] * 5 + [True]
    assert len({scene["radius"] for scene in result["scenes"]}) == 1
    assert "a cave" in result["notes"][0]
    assert result["scenes"][0]["folder"].startswith("scenes/a-hall-")

    assert panoroam.eval_ablations(prompts, adapter=adapter, **options)["metrics"] == result["metrics"]
    assert len(pretend_scenes) == 6
    adapter.write_text("trained again")
    panoroam.eval_prompts(prompts, adapter=adapter, preset="paper", **options)
    assert len(pretend_scenes) == 7
    same = panoroam.eval_ablations(prompts, upscale=False, steps=0, planner="ring", objects="geometry", **options)
    assert (list(same["metrics"]), len(same["notes"])) == (["full"], 6)


def test_a_scene_is_built_again_when_its_mask_changes(pretend_scenes, tmp_path):
    (prompts := tmp_path / "prompts.txt").write_text("a hall")
    options = {"out": tmp_path, "size": 64, "views": 2, "without": "clip", "force": True}
    for name, content in ("remove", "one"), ("remove", "one"), ("remove", "two"), ("flatten", "two"):
        (mask := tmp_path / "mask.png").write_text(content)
        panoroam.eval_prompts(prompts, **options, **{name: mask})
    assert len(pretend_scenes) == 3


def test_a_missing_generator_stops_the_run_and_leaves_nothing(tmp_path):
    shown = CliRunner().invoke(app, ["eval", "prompts", "--out", str(tmp_path / "out")])
    assert shown.exit_code == 2
    assert "panoroam models fetch generator" in shown.stderr.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_scenes_are_built_from_a_folder_of_panoramas(box_files, tmp_path):
    for file, name in zip(box_files, ["box.png", "box.npy"], strict=True):
        shutil.copy(file, tmp_path / name)
    (tmp_path / "box.txt").write_text("a bright room\n")
    arguments = ["--steps", "0", "--stops", "1", "--planner", "ring", "--size", "64", "--views", "3", "--out"]
    shown = CliRunner().invoke(app, ["eval", "prompts", str(tmp_path), *arguments, str(tmp_path / "out")])
    assert shown.exit_code == 0, shown.output
    (scene,) = json.loads((tmp_path / "out/metrics.json").read_text())["scenes"]
    assert scene["radius"] == pytest.approx(0.3 * 1.4, abs=0.03)  # the pillar
    assert None not in (scene["metrics"][name] for name in ("clip", "holes", "surface_holes", "minutes"))
    truth.assert_file_shows_the_room(tmp_path / "out" / scene["folder"] / "scene.ply")


@pytest.mark.accept
@pytest.mark.hub
def test_the_trained_judges_agree_with_other_implementations():
    for name in JUDGES:
        models.fetch(name)
    judges, cat = Judges.gather(list(JUDGES), CPU, None), data.chelsea()[22:278, 100:356]
    blurred = np.array(Image.fromarray(cat).resize((32, 32)).resize((256, 256)))
    assert judges.lpips(cat, blurred) == pytest.approx(0.5123, abs=1e-3)  # the authors' lpips 0.1.4
    assert list(judges.qualities(cat).values()) == pytest.approx(
        [0.7523, 0.943, 0.9073], abs=1e-3
    )  # torchmetrics, on piq's CLIP
    assert 281 <= judges.classify(cat).argmax() <= 285  # ImageNet's cats
    assert judges.embed(cat) @ judges.embed_text("a cat") > judges.embed(cat) @ judges.embed_text("a dog") + 0.03
