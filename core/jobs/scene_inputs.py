"""The files that `scene` and `plan` start from."""

from dataclasses import dataclass, field
from pathlib import Path

from ..base.errors import InputError
from ..base.settings import DETAIL_WIDTH, SceneSettings
from ..depth.depth import Depth
from ..depth.files import read_depth
from ..graph.graph import SceneGraph, read_graph
from ..panorama.panorama import Panorama
from ..panorama.photo import Photo
from ..trajectory.trajectory import Trajectory, read_trajectory
from .objects import graph_models
from .pano import generator_models, read_photo
from .scene_options import SceneOptions


@dataclass(frozen=True)
class Inputs:
    """What is missing is made."""

    panorama: Panorama | None = None
    depth: Depth | None = None
    graph: SceneGraph | None = None
    trajectory: Trajectory | None = None
    photo: Photo | None = None
    asked: SceneOptions = field(default_factory=SceneOptions)

    @classmethod
    def read(cls, panorama: str | Path | None, asked: SceneOptions) -> "Inputs":
        if panorama is not None and (asked.photo is not None or asked.fov is not None):
            raise InputError(panorama, "a photo's options were given too", "Start from one or the other")
        if panorama is None and asked.depth not in (None, "ground"):
            raise InputError(asked.depth or "", "cannot belong to a panorama that is yet to be made", "Leave it out")
        if panorama is None:
            asked.require_unused(asked.flatten)
        source = None if panorama is None else asked.load(panorama, asked.flatten, DETAIL_WIDTH)
        return cls(
            source.panorama if source else None,
            None if asked.depth is None else read_depth(asked.depth, asked.settings().depth, source),
            None if asked.graph is None else read_graph(Path(asked.graph)),
            read_trajectory(Path(asked.path)) if isinstance(asked.path, str | Path) else asked.path,
            read_photo(asked) if panorama is None else None,
            asked,
        )

    def models(self, settings: SceneSettings) -> list[str]:
        """Those that are needed as far as the plan."""
        generating = generator_models(self.asked) if self.panorama is None else []
        return [*generating, *["depth"] * (self.depth is None), *graph_models(settings.graph, self.graph)]
