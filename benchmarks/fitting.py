"""Our fit beside a stock 3D Gaussian Splatting loop, from the same first splats and on the same pictures.

The stock loop runs for as many steps as ours does by default, and is timed up to its best PSNR on views of the
ray-cast room that neither is given. Ours is timed on the shortest of a ladder of fits that reaches that PSNR.
"""

import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import cycle, islice
from unittest.mock import patch

import numpy as np
import torch
from measure import ROOM, WIDTHS, Row, most, once, seconds, timed, watching

from panoroam.core.base.progress import silent
from panoroam.core.base.settings import PRESETS, FitSettings, RingSettings
from panoroam.core.depth.depth import Depth
from panoroam.core.jobs.detail import recoloured
from panoroam.core.jobs.explore import explore
from panoroam.core.jobs.fitting import SEEDED, targets_of
from panoroam.core.jobs.scene import build_scene
from panoroam.core.jobs.scene_inputs import Inputs
from panoroam.core.jobs.scene_options import SceneOptions
from panoroam.core.jobs.shelf import Shelf
from panoroam.core.metrics.image import ssim
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import Camera, look, turned_cube
from panoroam.core.splat.compositors import probe
from panoroam.core.splat.engines import plain
from panoroam.core.splat.engines.probe import best_engine
from panoroam.core.splat.fit import fit
from panoroam.core.splat.optimiser import activate
from panoroam.core.splat.projection import project, visible
from panoroam.core.splat.render import Renderer, draw
from panoroam.core.splat.seed import seed_splats
from panoroam.core.splat.splats import SH_DC, Splats
from panoroam.core.splat.tiles import bin_splats
from panoroam.core.surface.surface import Surface
from panoroam.core.trajectory.planner import plan_ring

STEPS, LOOKS = FitSettings.steps, 6  # and how often the stock loop is scored
LADDER = 10, 20, 40, 80, 160, STEPS
WALLS = {"small": 40_000, "usual": 400_000, "large": 4_000_000}


def problem(size):
    """First splats, the pictures to fit, and a function that scores splats in dB."""
    room, settings = generate_room(ROOM), FitSettings()
    panorama, distance = room.panorama(np.zeros(3), min(WIDTHS[size], 4096) // 2)
    surface = Surface.build(panorama, Depth(distance))
    ring = plan_ring(surface, RingSettings())
    surface = explore(surface, ring, PRESETS["draft"].explore.override(stops=4), silent)
    if surface.original.height > surface.panorama.height:
        surface = recoloured(surface, surface.original)
    targets = list(islice(targets_of(surface, ring, settings), STEPS))
    side, rng, truths = targets[0].camera.size, np.random.default_rng(9), []
    for camera in (camera for place in ring.sample(5)[1:3] for camera in turned_cube(place, side, rng)):
        fine = room.colour(camera.position, replace(camera, size=2 * side).rays())
        truths.append((camera, fine.reshape(side, 2, side, 2, 3).mean((1, 3))))

    def score(splats, device):
        renderer = Renderer(splats, device)
        errors = [np.mean((renderer.picture(camera) / 255 - truth) ** 2) for camera, truth in truths]
        return float(np.mean(-10 * np.log10(errors)))

    return seed_splats(surface, settings, int(SEEDED * settings.max_splats)), targets, score


def through_gsplat(fields, camera):
    from gsplat import rasterization

    means, scales, quats, opacities, colours = fields
    view, middle = np.eye(4), camera.size / 2
    view[:3] = np.column_stack([camera.axes, -camera.axes @ camera.position])
    lens = [[camera.focal, 0, middle], [0, camera.focal, middle], [0, 0, 1]]
    cameras = means.new_tensor(view)[None], means.new_tensor(lens)[None], camera.size, camera.size
    return rasterization(means, quats, scales.exp(), opacities[:, 0].sigmoid(), colours, *cameras, packed=False)[0][0]


def through_stand_in(fields, camera):
    """Every splat is projected, under autograd; the binning and the compositor are ours."""
    ellipses = project(activate(torch.cat([field.T for field in fields])), camera)
    return draw(ellipses.index_select(0, visible(fields[0].detach(), camera)), camera.size)[..., :3]


def stock(seeds, targets, device, render):
    """Yields the seconds so far and the splats, now and then. The rates are those of gsplat's example trainer.

    It would first densify at step 500, so here it never does.
    """
    raw = seeds.means, seeds.scales.log(), seeds.quats, seeds.opacities.logit()[:, None], seeds.colours
    fields = [field.to(device).clone().requires_grad_() for field in raw]
    places = np.array([target.camera.position for target in targets])
    rates = 1.6e-4 * 1.1 * np.linalg.norm(places - places.mean(0), axis=1).max(), 5e-3, 1e-3, 5e-2, 2.5e-3 * SH_DC
    groups = [{"params": [field], "lr": float(rate)} for field, rate in zip(fields, rates, strict=True)]
    optimiser, spent = torch.optim.Adam(groups, eps=1e-15, fused=True), 0.0

    def train(part):
        for target in part:
            image, truth = render(fields, target.camera), torch.from_numpy(target.image).to(device) / 255
            if target.known is not None:
                truth = torch.where(torch.from_numpy(target.known).to(device)[..., None], truth, image.detach())
            (0.8 * (image - truth).abs().mean() + 0.2 * (1 - ssim(image, truth))).backward()
            if render is through_stand_in:  # a splat in the camera's plane overflows, and is not drawn
                for field in fields:
                    field.grad.nan_to_num_(0, 0, 0)
            optimiser.step()
            optimiser.zero_grad()

    for start in range(0, len(targets), stride := max(len(targets) // LOOKS, 1)):
        spent += once(lambda start=start, stride=stride: train(targets[start : start + stride]))
        yield spent, Splats.from_table(activate(torch.cat(fields, 1).detach().T).T.cpu())


@contextmanager
def forced(compositor, engine=None):
    with ExitStack() as stack:
        stack.enter_context(patch.object(probe, "best", lambda device: compositor))
        for module in ("fit", "render") if engine else ():
            stack.enter_context(patch(f"panoroam.core.splat.{module}.best_engine", lambda device: engine))
        yield


def usable(device):
    return [name for name in probe.COMPOSITORS if probe.fault(name, device) is None]


def rows(size, device, folder):
    (seeds, targets, score), gpu, fitted = problem(size), device.type == "cuda", {}
    real = gpu and find_spec("gsplat") and "gsplat" in usable(device)
    name, render = ("gsplat's loop", through_gsplat) if real else ("stand-in for gsplat's loop", through_stand_in)
    list(stock(seeds, targets[:2], device, render))
    curve = [(score(splats, device), spent) for spent, splats in stock(seeds, targets, device, render)]
    (goal, needed), given = max(curve), f"{len(seeds):,} splats, views {targets[0].camera.size} wide"

    def ours(steps):
        settings = FitSettings(steps=steps)
        fitted[steps] = fit(seeds, cycle(targets), settings.max_splats, settings, device, silent)

    for compositor in usable(device) if gpu else usable(device)[:1]:
        with forced(compositor, plain if compositor == "torch" else best_engine(device)):
            ours(2)
            if gpu:
                torch.cuda.reset_peak_memory_stats(device)
            with watching() as samples:
                whole = once(lambda: ours(STEPS))
            peak, best = torch.cuda.max_memory_allocated(device) if gpu else most(samples), score(fitted[STEPS], device)
            note = f"{score(seeds, device):.2f} dB to {best:.2f}, against {curve[-1][0]:.2f}"
            yield Row(f"Fitting {STEPS} steps, {compositor}", given, None, whole, peak, (name, curve[-1][1]), note=note)
            for steps in LADDER:
                taken = once(lambda steps=steps: ours(steps))
                if reached := score(fitted.pop(steps), device) >= goal:
                    break
            row = Row(f"Fitting to the same PSNR, {compositor}", given, note=f"{goal:.2f} dB is never reached")
            yield (
                replace(row, warm=taken, baseline=(name, needed), note=f"{goal:.2f} dB in {steps} steps")
                if reached
                else row
            )


def wall(count):
    """A rough wall of splats that fills the view ahead."""
    torch.manual_seed(0)
    means = (torch.rand(count, 3) - 0.5) * torch.tensor([0.1, 4, 4]) + torch.tensor([2.05, 0, 0])
    scales = (0.3 + torch.rand(count, 3)) * 2.6 / count**0.5
    return Splats(means, scales, torch.randn(count, 4), 0.5 + 0.5 * torch.rand(count), torch.rand(count, 3))


def compositors(size, device, folder):
    splats, camera = wall(WALLS[size]), Camera(np.zeros(3), look(0), 512)
    ellipses = project(splats.table()[visible(splats.means, camera)].T.to(device), camera).requires_grad_()
    tiles, given = bin_splats(ellipses, camera.size), f"{len(splats):,} splats, 512 wide"

    def both_ways(name):
        return lambda: torch.autograd.grad(probe.load(name)(ellipses, tiles).square().sum(), ellipses)

    for name in usable(device)[:-1]:
        row = timed(f"Compositing both ways, {name}", given, both_ways(name))
        yield replace(row, baseline=("plain torch", seconds(both_ways("torch"), 1)))


def presets(size, device, folder):
    """`draft` in full; `paper` in full except for its fit, of which 100 steps are timed and multiplied up."""
    room, stamps, warm, timed_steps = generate_room(ROOM), {}, 20, 100

    def build(height, settings, progress=silent):
        panorama, distance = room.panorama(np.zeros(3), height)
        made = build_scene(Inputs(panorama, Depth(distance)), settings, Shelf(device, progress=progress))
        report = made.result.report
        return sum(stage["seconds"] for stage in report["stages"].values()), report["splats"]

    build(64, PRESETS["draft"])
    draft, few = build(1024, PRESETS["draft"])
    # Two cubes, cast before timing starts: over 5,000 steps nearly every view is one that was cast earlier.
    paper = SceneOptions("paper", fill="classical").settings()
    short = replace(paper, fit=paper.fit.override(steps=warm + timed_steps, cubes=2))
    total, many = build(1024, short, lambda stage, done, _: stamps.update({(stage, done): time.perf_counter()}))
    step = (stamps["Fitting", warm + timed_steps] - stamps["Fitting", warm]) / timed_steps
    beside = "our `paper` preset", total + step * (paper.fit.steps - short.fit.steps)
    yield Row("The `draft` preset", "2048 wide", warm=draft, baseline=beside, note=f"{few:,} splats against {many:,}")
