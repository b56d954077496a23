"""PanoRoam: walk through a 360 panorama. This is both the Python package and the ComfyUI node pack."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core.base.errors import InputError
    from .core.depth.estimate import estimate_depth
    from .core.evaluation.autoencoder import eval_autoencoder
    from .core.evaluation.scene import eval_scene
    from .core.evaluation.scenes import eval_ablations, eval_prompts
    from .core.evaluation.trajectories import eval_trajectories
    from .core.evaluation.video import eval_video
    from .core.jobs.demo import demo
    from .core.jobs.export import export
    from .core.jobs.grow import grow
    from .core.jobs.lift import lift
    from .core.jobs.pano import pano
    from .core.jobs.render import render
    from .core.jobs.scene import plan, scene
    from .core.jobs.sharpen import sharpen
    from .core.jobs.video import video
    from .core.trajectory.trajectory import Trajectory

__all__ = [
    "InputError",
    "Trajectory",
    "demo",
    "estimate_depth",
    "eval_ablations",
    "eval_autoencoder",
    "eval_prompts",
    "eval_scene",
    "eval_trajectories",
    "eval_video",
    "export",
    "grow",
    "lift",
    "pano",
    "plan",
    "render",
    "scene",
    "sharpen",
    "video",
]

WEB_DIRECTORY = "comfy_nodes/web"

# Imported on first use, so that `panoroam --help` and ComfyUI's start do not wait for numba and torch.
_HOMES = {
    "InputError": "base.errors",
    "Trajectory": "trajectory.trajectory",
    "demo": "jobs.demo",
    "estimate_depth": "depth.estimate",
    "eval_ablations": "evaluation.scenes",
    "eval_autoencoder": "evaluation.autoencoder",
    "eval_prompts": "evaluation.scenes",
    "eval_scene": "evaluation.scene",
    "eval_trajectories": "evaluation.trajectories",
    "eval_video": "evaluation.video",
    "pano": "jobs.pano",
    "export": "jobs.export",
    "grow": "jobs.grow",
    "lift": "jobs.lift",
    "plan": "jobs.scene",
    "render": "jobs.render",
    "scene": "jobs.scene",
    "sharpen": "jobs.sharpen",
    "video": "jobs.video",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".core.{_HOMES[name]}", __name__), name)


async def comfy_entrypoint() -> Any:
    from .comfy_nodes.extension import PanoRoam

    return PanoRoam()
