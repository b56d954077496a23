"""The node that saves splats."""

from typing import TYPE_CHECKING, get_args

from comfy_api.latest import Types, io, ui

from ..core.base.settings import look_up
from ..core.base.targets import TARGETS, TITLE, Axes, ExportSettings, Suffix
from . import host
from .sockets import CATEGORY, GraphSocket, TrajectorySocket, number, prefix_input

if TYPE_CHECKING:
    from ..core.graph.graph import SceneGraph
    from ..core.trajectory.trajectory import Trajectory

ANY, AUTO = "any", "auto"
FORMATS: dict[str, dict[str, str]] = {
    AUTO: {},
    **{suffix[1:]: {"suffix": suffix} for suffix in get_args(Suffix)},
    "mesh": {"kind": "mesh"},
    "dataset": {"kind": "dataset"},
}
SPZ_VERSIONS = {AUTO: None, "2": 2, "3": 3, "4": 4}


def _choice(name: str, options: list[str], tooltip: str, advanced: bool = False) -> io.Input:
    return io.Combo.Input(name, options, default=options[0], optional=True, advanced=advanced, tooltip=tooltip)


def _detail(name: str, tooltip: str) -> io.Input:
    return number(ExportSettings, name, tooltip, optional=True, advanced=True)


class SplatExport(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        formats = (
            "auto is the target's. glb holds splats; mesh is a textured .glb; dataset is for COLMAP and nerfstudio."
        )
        budget = "More are merged, and fitted to the original. 0 takes the target's budget, or keeps all."
        return io.Schema(
            node_id="PanoRoamSplatExport",
            display_name="Splat Export",
            category=CATEGORY,
            description="Saves splats for another tool: as a splat file, a web page, a mesh or a data set. "
            "Connect both outputs to Preview Splat to stand in the scene.",
            is_output_node=True,
            inputs=[
                io.Splat.Input("splat", tooltip="One scene."),
                prefix_input("panoroam/scene"),
                _choice("target", [ANY, *TARGETS], "Sets the format, axes, padding and budget."),
                _choice("format", list(FORMATS), formats),
                number(ExportSettings, "max_splats", budget, default=0, min=0, optional=True),
                _detail("steps", "Of the fit after merging."),
                _choice("axes", [AUTO, *get_args(Axes)], "Where x, y, z point: rdf is right, down, forward.", True),
                io.Boolean.Input("pad", default=False, optional=True, advanced=True, tooltip="A .ply, to 248 bytes."),
                _choice("spz_version", list(SPZ_VERSIONS), "auto is the target's, or 3.", True),
                _detail("max_triangles", "Of a mesh."),
                _detail("stops", "Of a data set, with six pictures each."),
                _detail("size", "Of those pictures, in pixels a side."),
                io.String.Input("title", default=TITLE, optional=True, advanced=True, tooltip="Of a page."),
                TrajectorySocket.Input("trajectory", optional=True, tooltip="Where it is seen from; a page's tour."),
                GraphSocket.Input("graph", optional=True, tooltip="A mesh's labelled boxes."),
            ],
            outputs=[
                io.File3DSplatAny.Output(
                    display_name="model_3d",
                    tooltip="The saved file, or a temporary .ply if ComfyUI could not show that upright.",
                ),
                io.Load3DCamera.Output(
                    display_name="camera_info", tooltip="Where the panorama was taken, looking ahead."
                ),
            ],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls,
        splat: Types.SPLAT,
        filename_prefix: str,
        target: str = ANY,
        format: str = AUTO,
        max_splats: int = 0,
        steps: int | None = None,
        axes: str = AUTO,
        pad: bool = False,
        spz_version: str = AUTO,
        max_triangles: int | None = None,
        stops: int | None = None,
        size: int | None = None,
        title: str = TITLE,
        trajectory: "Trajectory | None" = None,
        graph: "SceneGraph | None" = None,
    ) -> io.NodeOutput:
        from ..core.jobs.export import CPU, draws, save_splats, suffix_of, target_settings

        settings = target_settings(None if target == ANY else target).override(
            max_splats=max_splats or None,
            axes=None if axes == AUTO else axes,
            pad=pad or None,
            spz_version=look_up("spz_version", spz_version, SPZ_VERSIONS),
            steps=steps,
            max_triangles=max_triangles,
            stops=stops,
            size=size,
            **look_up("format", format, FORMATS),
        )
        splats, suffix = host.from_comfy(splat), suffix_of(settings)
        file, subfolder = host.output_file(filename_prefix, suffix)
        device = host.claim_device() if draws(splats, settings) else CPU
        with host.showing_notes(cls.hidden.unique_id):
            save_splats(splats, file, settings, trajectory, graph, title, device, host.progress_bar())
        readable = suffix in (".ply", ".splat") or (suffix == ".spz" and settings.spz_version < 4)
        shown, listed = file, ui.SavedResult(file.name, subfolder, io.FolderType.output)
        if not readable or settings.axes != ExportSettings.axes:
            save_splats(splats, shown := host.temporary_file(".ply"))
        # The viewer is y up, looks down -z and orbits its target; a near target keeps it inside the room.
        position, aim = {"x": 0, "y": 0, "z": 0}, {"x": 0, "y": -0.1, "z": -0.5}
        camera = {"position": position, "target": aim, "zoom": 1, "fov": 75, "cameraType": "perspective"}
        results = {"text": [f"{subfolder}/{file.name}".lstrip("/")]} if suffix in ("", ".html") else {"3d": [listed]}
        return io.NodeOutput(Types.File3D(str(shown)), camera, ui=results)
