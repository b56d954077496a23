"""The node that saves splats."""

from comfy_api.latest import Types, io, ui

from . import host
from .sockets import CATEGORY, prefix_input


class SplatExport(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="PanoRoamSplatExport",
            display_name="Splat Export",
            category=CATEGORY,
            description="Saves splats as a standard .ply. Connect both outputs to Preview Splat to stand in the scene.",
            is_output_node=True,
            inputs=[io.Splat.Input("splat", tooltip="One scene."), prefix_input("panoroam/scene")],
            outputs=[
                io.File3DSplatAny.Output(display_name="model_3d"),
                io.Load3DCamera.Output(
                    display_name="camera_info", tooltip="Where the panorama was taken, looking ahead."
                ),
            ],
        )

    @classmethod
    def execute(cls, splat: Types.SPLAT, filename_prefix: str) -> io.NodeOutput:
        from ..core.jobs.export import save_splats

        file, subfolder = host.output_file(filename_prefix, ".ply")
        save_splats(host.from_comfy(splat), file)
        # The viewer is y up, looks down -z and orbits its target; a near target keeps it inside the room.
        position, target = {"x": 0, "y": 0, "z": 0}, {"x": 0, "y": -0.1, "z": -0.5}
        camera = {"position": position, "target": target, "zoom": 1, "fov": 75, "cameraType": "perspective"}
        saved = ui.SavedResult(file.name, subfolder, io.FolderType.output)
        return io.NodeOutput(Types.File3D(str(file), "ply"), camera, ui={"3d": [saved]})
