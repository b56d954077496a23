"""The commands that measure results."""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer import Argument, Option

from ..core.base.judging import (
    ABLATED_FILL,
    ABLATED_PRESET,
    PAPER_METHODS,
    AutoencoderSettings,
    CircleSettings,
    Method,
    Network,
    ProtocolSettings,
    Route,
)
from ..core.base.settings import DEFAULT_PRESET, DEFAULT_ROAM_PRESET, Fill, PanoSettings, Preset, WalkSettings
from ..core.base.targets import ExportSettings
from . import scene as scenes
from . import video as videos
from .console import say
from .options import Device, Folder, Force, InputAxes, SplatFile, by_preset, group, run

app = group("Measure results, as the two papers do.", no_args_is_help=True)


def _several(flag: str, choices: Any, meaning: str) -> Any:
    return Option(flag, metavar="NAME", help=f"{', '.join(get_args(choices))}; repeatable. {meaning}")


Without = Annotated[list[str] | None, _several("--without", Network, "Its metrics are not measured.")]
Autoencoder = Annotated[Path | None, Option(metavar="FILE", help="For FAED; see `panoroam eval autoencoder`.")]
BrisqueFile = Annotated[
    Path | None, Option(metavar="FILE", help="OpenCV's brisque_model_live.yml, with its range file beside it.")
]
NiqeFile = Annotated[Path | None, Option(metavar="FILE", help="BasicSR's or MMagic's niqe_pris_params.npz.")]
Views = Annotated[int, Option(help="On the circle.")]
Size = Annotated[int, Option(help="Of each view, in pixels a side.")]
ViewSeed = Annotated[int, Option(help="Chooses the views' heights and directions.")]
Places = Annotated[Path, Argument(metavar="FOLDER", help="Of walks in OmniRoam's layout, or of panoramas.")]


def _show(result: dict[str, Any], out: Path) -> None:
    from ..core.evaluation.results import table

    typer.echo(table(result).encode("utf-8"), nl=False)  # as bytes, since a redirected stdout may not take a name
    say(f"See {out}")


@app.command()
def video(
    video: Annotated[Path, Argument(metavar="VIDEO", help="A 360 video, from any tool.")],
    out: Folder,
    truth: Annotated[
        Path | None, Option(metavar="VIDEO|WALK", help="A video as long, or a walk's folder that starts as it does.")
    ] = None,
    speed: Annotated[float | None, Option(help="Along that walk; 1 is 0.02 m a frame.  [default: the video's]")] = None,
    autoencoder: Autoencoder = None,
    without: Without = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Measure one video: loop consistency and the seam; with its truth, also PSNR, SSIM, LPIPS and FAED."""
    _show(run("eval_video", locals()), out)


@app.command()
def trajectories(
    folder: Places,
    out: Folder,
    methods: Annotated[list[str] | None, _several("--method", Method, f"[default: {', '.join(PAPER_METHODS)}]")] = None,
    trajectories: Annotated[list[str] | None, _several("--trajectory", Route, "[default: all]")] = None,
    count: Annotated[int, Option(help="The most places to use.")] = ProtocolSettings.count,
    speed: Annotated[
        int, Option(help="Of the preview; also refine's segments, and the clips in a chain.")
    ] = ProtocolSettings.speed,
    autoencoder: Autoencoder = None,
    without: Without = None,
    preset: videos.PresetName = DEFAULT_ROAM_PRESET,
    seed: videos.Seed = WalkSettings.seed,
    prompt: videos.Prompt = None,
    steps: Annotated[int | None, by_preset("Sampling steps, except of realtime.")] = None,
    guidance: Annotated[float | None, by_preset("1 skips the negative prompt.")] = None,
    width: videos.Width = None,
    refine_width: videos.RefineWidth = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="The preview checkpoint.")] = None,
    refine_model: videos.RefineFile = None,
    realtime_model: Annotated[Path | None, Option(metavar="FILE", help="The realtime checkpoint.")] = None,
    vae: videos.VaeFile = None,
    text_encoder: videos.EncoderFile = None,
    tokenizer: videos.TokenizerFile = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Make and measure videos on OmniRoam's seven trajectories. Run it again to resume."""
    _show(run("eval_trajectories", locals()), out)


@app.command()
def autoencoder(
    folder: Places,
    out: Annotated[Path, Option(metavar="FILE", help="The .safetensors to write.")],
    height: Annotated[int, Option(help="Of its pictures; a power of two.")] = AutoencoderSettings.height,
    channels: Annotated[int, Option(help="Of its first layer.")] = AutoencoderSettings.channels,
    steps: Annotated[int, Option(help="Of training.")] = AutoencoderSettings.steps,
    batch: Annotated[int, Option(help="Pictures a step.")] = AutoencoderSettings.batch,
    pictures: Annotated[int, Option(help="The most to train on.")] = AutoencoderSettings.pictures,
    seed: Annotated[int, Option(help="For all that is random.")] = AutoencoderSettings.seed,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Train an auto-encoder for FAED."""
    errors = run("eval_autoencoder", locals())
    say(f"Wrote {out}. Its mean error went from {errors['first']} to {errors['last']} levels.")


@app.command()
def scene(
    splats: SplatFile,
    out: Folder,
    prompt: Annotated[str | None, Option(help="What it should show, for the CLIP score.")] = None,
    mesh: Annotated[Path | None, Option(metavar="FILE", help="The true place, for PSNR: y up, in metres.")] = None,
    origin: Annotated[
        tuple[float, float, float] | None, Option(metavar="X Y Z", help="Where in the mesh the splats' origin is.")
    ] = None,
    room: Annotated[int | None, Option(metavar="SEED", help="In place of a mesh: the demo's room.")] = None,
    input_axes: InputAxes = ExportSettings.axes,
    radius: Annotated[
        float | None, Option(help=f"Of the circle.  [default: {CircleSettings.reach} of the nearest distance]")
    ] = None,
    views: Views = CircleSettings.views,
    size: Size = CircleSettings.size,
    view_seed: ViewSeed = CircleSettings.view_seed,
    brisque: BrisqueFile = None,
    niqe: NiqeFile = None,
    without: Without = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Measure one scene, from any tool, in views on a circle round its origin."""
    _show(run("eval_scene", locals()), out)


def _many_scenes(job: str, default_preset: Preset, default_fill: Fill | None) -> Any:
    def command(
        out: Folder,
        source: Annotated[
            Path | None,
            Argument(metavar="[FILE|FOLDER]", help="Prompts, one a line; or panoramas.  [default: 60 prompts]"),
        ] = None,
        count: Annotated[int | None, Option(help="Use only the first of them.")] = None,
        views: Views = CircleSettings.views,
        size: Size = CircleSettings.size,
        view_seed: ViewSeed = CircleSettings.view_seed,
        brisque: BrisqueFile = None,
        niqe: NiqeFile = None,
        without: Without = None,
        preset: scenes.PresetName = default_preset,
        seed: Annotated[int | None, by_preset("For all that is random in a scene.")] = None,
        fill: Annotated[Fill | None, Option(help="The preset's other models run only with `motion`.")] = default_fill,
        objects: scenes.ObjectSource = None,
        planner: scenes.PlannerName = None,
        stops: scenes.Stops = None,
        fill_steps: scenes.FillSteps = None,
        upscale: scenes.Upscale = None,
        steps: scenes.Steps = None,
        pano_width: scenes.PanoWidth = PanoSettings.width,
        pano_steps: scenes.PanoSteps = PanoSettings.steps,
        depth_model: scenes.DepthModel = None,
        vlm: scenes.Vlm = None,
        segmenter: scenes.Segmenter = None,
        labeller: scenes.Labeller = None,
        inpainter: scenes.InpainterModel = None,
        adapter: scenes.AdapterFile = None,
        upscaler: scenes.UpscalerFile = None,
        generator: scenes.GeneratorModel = None,
        lora: scenes.LoraFile = None,
        device: Device = "auto",
        force: Force = False,
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "job"}
        _show(run(job, options), out)

    return command


app.command("prompts", help="Build and measure a scene for each of 60 prompts. Run it again to resume.")(
    _many_scenes("eval_prompts", DEFAULT_PRESET, None)
)
app.command("ablations", help="The same, for RoamScene3D's whole method and its five ablations.")(
    _many_scenes("eval_ablations", ABLATED_PRESET, ABLATED_FILL)
)
app.command()(videos.presets)
