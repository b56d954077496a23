"""The commands that make panoramas, paths and splat scenes."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..core.base.settings import (
    DEFAULT_PRESET,
    DepthKind,
    DepthSettings,
    Fill,
    GraphSettings,
    Objects,
    PanoSettings,
    PictureSettings,
    Planner,
    Preset,
    RingSettings,
)
from .console import say
from .options import Device, Folder, Force, by_preset, model_option, run
from .picture import Exposure, Flatten, Heading, Layout, Level, Remove, Tripod


def _model(meaning: str) -> Any:
    return model_option(meaning, "DIR|ID")


Prompt = Annotated[str | None, Option(help="The place to generate; beside a picture, what it shows.")]
PhotoFile = Annotated[Path | None, Option(metavar="FILE", help="A flat photo to extend into a panorama.")]
Fov = Annotated[float | None, Option(metavar="DEG", help="The photo's field of view, from left to right.")]
Pitch = Annotated[float | None, Option(metavar="DEG", help="How far the photo looks up.  [default: 0]")]
PanoWidth = Annotated[int, Option(help="Of a generated panorama; a multiple of 64.")]
PanoSteps = Annotated[int, Option(help="For generating a panorama.")]
Guidance = Annotated[float, Option(help="For generating a panorama.")]
DepthFile = Annotated[
    str | None,
    Option(
        metavar="FILE|ground",
        help="A .npy or EXR in metres, a 16-bit PNG in millimetres or a grey map; "
        "or `ground` for a flat floor under a dome.  [default: run the depth model]",
    ),
]
Kind = Annotated[DepthKind, Option(help="What the depth file holds.")]
CameraHeight = Annotated[float, Option(help="Metres above the floor. Sets the scale unless depth is in metres.")]
PresetName = Annotated[Preset, Option(help="`standard` uses models; `paper` has the paper's numbers, and is slow.")]
GraphFile = Annotated[Path | None, Option(metavar="FILE", help="A scene graph in JSON.")]
ObjectSource = Annotated[Objects | None, by_preset("From depth alone, a local VLM, or the one at PANOROAM_VLM_URL.")]
Salient = Annotated[int, Option(help="How many objects steer the camera.")]
PlannerName = Annotated[Planner | None, by_preset("coverage goes where most that is hidden shows.")]
Visit = Annotated[list[str] | None, Option(metavar="NAME", help="An object of the graph to go to; repeatable.")]
Lookouts = Annotated[int, Option(help="How many places the coverage planner chooses.")]
Reach = Annotated[
    float | None, Option(help=f"Plan a ring at this share of the free distance.  [default: {RingSettings.reach}]")
]
Clearance = Annotated[float, Option(help="Metres to keep from every surface.")]
Stops = Annotated[int | None, by_preset("Places on the path at which holes are filled.")]
FillSteps = Annotated[int | None, by_preset("Of the inpainting model.")]
Upscale = Annotated[bool | None, by_preset("Super-resolution of the panorama and the fills.")]
MaxSplats = Annotated[int | None, by_preset("The most splats to make.")]
Steps = Annotated[int | None, by_preset("Fitting steps; 0 keeps the first splats.")]
DepthModel = Annotated[str | None, _model("Depth Anything or DPT.")]
Vlm = Annotated[str | None, _model("A vision-language model.")]
Segmenter = Annotated[str | None, _model("Segment Anything.")]
Labeller = Annotated[str | None, _model("An open_clip model.")]
InpainterModel = Annotated[str | None, _model("A Stable Diffusion inpainting pipeline.")]
AdapterFile = Annotated[str | None, Option(metavar="FILE", help="The inpainter's LoRA and motion encoder.")]
UpscalerFile = Annotated[str | None, model_option("Any that spandrel loads.")]
GeneratorModel = Annotated[str | None, _model("A diffusers pipeline.")]
LoraFile = Annotated[str | None, model_option("The generator's panorama LoRA.")]


def summarise(report: dict[str, Any], out: Path) -> None:
    from ..core.jobs.region import describe_region

    seconds = sum(stage["seconds"] for stage in report["stages"].values())
    say(f"Built {report['splats']:,} splats in {seconds:.0f} s ({report['backend']['compositor']}). See {out}")
    if "region" in report:
        say(describe_region(report["region"]))


def pano(
    out: Annotated[Path, Option(metavar="FILE", help="The .png, .jpg or .webp to write.")],
    prompt: Prompt = None,
    photo: PhotoFile = None,
    fov: Fov = None,
    pitch: Pitch = None,
    seed: Annotated[int, Option(help="Chooses the noise.")] = PanoSettings.seed,
    width: PanoWidth = PanoSettings.width,
    steps: PanoSteps = PanoSettings.steps,
    guidance: Guidance = PanoSettings.guidance,
    upscale: Annotated[bool | None, Option(help="Double its size with the upscaler.", show_default=False)] = None,
    generator: GeneratorModel = None,
    lora: LoraFile = None,
    upscaler: UpscalerFile = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Generate a panorama from a prompt, or round a flat photo."""
    say(f"Wrote {run('pano', locals())}")


def scene(
    out: Folder,
    panorama: Annotated[Path | None, Argument(metavar="[PANO]", help="A 360 picture; or --prompt or --photo.")] = None,
    prompt: Prompt = None,
    photo: PhotoFile = None,
    fov: Fov = None,
    pitch: Pitch = None,
    preset: PresetName = DEFAULT_PRESET,
    seed: Annotated[int | None, by_preset("For all that is random.")] = None,
    projection: Layout = PictureSettings.projection,
    level: Level = PictureSettings.level,
    heading: Heading = PictureSettings.heading,
    tripod: Tripod = PictureSettings.tripod,
    exposure: Exposure = PictureSettings.exposure,
    remove: Remove = None,
    flatten: Flatten = None,
    depth: DepthFile = None,
    depth_kind: Kind = DepthSettings.kind,
    camera_height: CameraHeight = DepthSettings.camera_height,
    graph: GraphFile = None,
    objects: ObjectSource = None,
    salient: Salient = GraphSettings.salient,
    path: Annotated[Path | None, Option(metavar="FILE", help="A path.json to explore, in place of planning.")] = None,
    planner: PlannerName = None,
    visit: Visit = None,
    lookouts: Lookouts = RingSettings.lookouts,
    reach: Reach = None,
    clearance: Clearance = RingSettings.clearance,
    fill: Annotated[Fill | None, by_preset("The preset's other models run only with `motion`.")] = None,
    stops: Stops = None,
    fill_steps: FillSteps = None,
    upscale: Upscale = None,
    steps: Steps = None,
    max_splats: MaxSplats = None,
    pano_width: PanoWidth = PanoSettings.width,
    pano_steps: PanoSteps = PanoSettings.steps,
    guidance: Guidance = PanoSettings.guidance,
    depth_model: DepthModel = None,
    vlm: Vlm = None,
    segmenter: Segmenter = None,
    labeller: Labeller = None,
    inpainter: InpainterModel = None,
    adapter: AdapterFile = None,
    upscaler: UpscalerFile = None,
    generator: GeneratorModel = None,
    lora: LoraFile = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Build a Gaussian-splat scene from a panorama, a prompt or a photo."""
    summarise(run("scene", locals()), out)


def plan(
    panorama: Annotated[Path, Argument(metavar="PANO", help="A 360 picture.")],
    out: Annotated[Path, Option(metavar="FILE", help="The path.json to write.")],
    graph_out: Annotated[Path | None, Option(metavar="FILE", help="Also write the scene graph, to edit.")] = None,
    preset: PresetName = DEFAULT_PRESET,
    projection: Layout = PictureSettings.projection,
    level: Level = PictureSettings.level,
    heading: Heading = PictureSettings.heading,
    tripod: Tripod = PictureSettings.tripod,
    exposure: Exposure = PictureSettings.exposure,
    remove: Remove = None,
    flatten: Flatten = None,
    depth: DepthFile = None,
    depth_kind: Kind = DepthSettings.kind,
    camera_height: CameraHeight = DepthSettings.camera_height,
    graph: GraphFile = None,
    objects: ObjectSource = None,
    salient: Salient = GraphSettings.salient,
    planner: PlannerName = None,
    visit: Visit = None,
    lookouts: Lookouts = RingSettings.lookouts,
    reach: Reach = None,
    clearance: Clearance = RingSettings.clearance,
    depth_model: DepthModel = None,
    vlm: Vlm = None,
    segmenter: Segmenter = None,
    labeller: Labeller = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Plan a closed path through a panorama's free space."""
    path = run("plan", locals())
    say(f"Wrote a path {path.length:.1f} m long, with {len(path.lookouts)} lookouts, to {out}")
