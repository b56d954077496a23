"""The commands that run OmniRoam."""

from pathlib import Path
from typing import Annotated, get_args

import typer
from typer import Argument, Option

from ..core.base.settings import (
    DEFAULT_ROAM_PRESET,
    NEGATIVE_PROMPT,
    Enlarge,
    FirstStage,
    PictureSettings,
    Preset,
    Shape,
    Solver,
    Stage,
    WalkSettings,
)
from .console import say, working
from .options import Device, Folder, Force, by_preset, model_option, run
from .picture import Exposure, Heading, Layout, Level, Remove, Tripod

Source = Annotated[Path, Argument(metavar="PANO|VIDEO", help="A panorama, or a 360 video to continue.")]
Route = Annotated[
    str | None,
    Option(
        metavar="FILE|SHAPE",
        help=f"A path.json, or: {', '.join(get_args(Shape))}. Leave it out to refine VIDEO as it is.",
    ),
]
StageName = Annotated[Stage, Option(help="realtime is a rough look; refine makes a preview larger and slower.")]
PresetName = Annotated[Preset, Option(help="`paper` is the released sampler.")]
Prompt = Annotated[str | None, Option(help="[default: the model's own]")]
Seed = Annotated[int, Option(help="Chooses the noise.")]
Speed = Annotated[
    float | None,
    Option(help=f"1 is 1.6 m a clip; up to 8.  [default: {WalkSettings.speed:g} for a shape, else from the path]"),
]
SegmentCount = Annotated[int | None, Option(help="Refine's segments for each clip.  [default: from the speeds]")]
Width = Annotated[int | None, Option(help="Of preview and realtime.  [default: the model's, 960]")]
RefineWidth = Annotated[int | None, Option(help="[default: the model's, 1440]")]
ModelFile = Annotated[Path | None, model_option("The preview or realtime checkpoint.")]
RefineFile = Annotated[Path | None, model_option("The refine checkpoint.")]
VaeFile = Annotated[Path | None, model_option("Wan 2.1's VAE.")]
EncoderFile = Annotated[Path | None, model_option("umT5-XXL.")]
TokenizerFile = Annotated[Path | None, model_option("Its tokenizer.json.")]


def video(
    source: Source,
    out: Folder,
    path: Route = None,
    stage: StageName = "preview",
    preset: PresetName = DEFAULT_ROAM_PRESET,
    prompt: Prompt = None,
    negative_prompt: Annotated[str, Option(help="[default: Wan's own]", show_default=False)] = NEGATIVE_PROMPT,
    seed: Seed = WalkSettings.seed,
    seeds: Annotated[int, Option(help="Make this many videos, from --seed upwards.")] = WalkSettings.seeds,
    speed: Speed = None,
    length: Annotated[float | None, Option(help="Metres, of a shape.  [default: one clip]")] = None,
    projection: Layout = PictureSettings.projection,
    level: Level = PictureSettings.level,
    heading: Heading = PictureSettings.heading,
    tripod: Tripod = PictureSettings.tripod,
    exposure: Exposure = PictureSettings.exposure,
    remove: Remove = None,
    refine_from: Annotated[FirstStage | None, Option(help="The stage to make and refine.  [default: preview]")] = None,
    final_speed: Annotated[float | None, Option(help=f"After refine.  [default: {WalkSettings.final_speed:g}]")] = None,
    segments: SegmentCount = None,
    redo: Annotated[str | None, Option(metavar="N=SEED,...", help="Other seeds for some of refine's segments.")] = None,
    steps: Annotated[int | None, by_preset("Sampling steps.")] = None,
    solver: Annotated[Solver | None, by_preset("First or second order.")] = None,
    shift: Annotated[float | None, by_preset("Higher spends more steps at high noise.")] = None,
    guidance: Annotated[float | None, by_preset("1 skips the negative prompt, and halves the time.")] = None,
    guide_every: Annotated[int | None, by_preset("Steps between passes with the negative prompt.")] = None,
    pool: Annotated[bool | None, by_preset("Compute few of refine's empty source frames.")] = None,
    wrap: Annotated[bool | None, by_preset("Decode across the seam.")] = None,
    enlarge: Annotated[Enlarge | None, by_preset("How refine's source is enlarged; bicubic is as in training.")] = None,
    realtime_steps: Annotated[int | None, by_preset("From 1 to 4.")] = None,
    history: Annotated[int | None, by_preset("The most earlier latent frames that realtime sees.")] = None,
    width: Width = None,
    refine_width: RefineWidth = None,
    model: ModelFile = None,
    refine_model: RefineFile = None,
    vae: VaeFile = None,
    text_encoder: EncoderFile = None,
    tokenizer: TokenizerFile = None,
    compile: Annotated[
        bool | None, Option(help="torch.compile.  [default: on a GPU where it works, except in realtime]")
    ] = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Generate a 360 video along a path, with OmniRoam. Its released weights are for non-commercial research."""
    options = dict(locals())
    from ..core.jobs.video import video as job
    from ..core.metrics.video import describe_seam

    with working() as display:
        report = job(**options, progress=display.progress, on_frames=display.show)
    for made in report["videos"]:
        say(f"Wrote {out / made['file']}: {made['frames']} frames. {describe_seam(made['seam'])}")


def presets(
    source: Source,
    out: Folder,
    path: Route = None,
    stage: StageName = "preview",
    prompt: Prompt = None,
    seed: Seed = WalkSettings.seed,
    speed: Speed = None,
    segments: SegmentCount = None,
    wrap: Annotated[bool | None, by_preset("Set it for all three, to leave the seam out of the PSNR.")] = None,
    width: Width = None,
    refine_width: RefineWidth = None,
    model: ModelFile = None,
    refine_model: RefineFile = None,
    vae: VaeFile = None,
    text_encoder: EncoderFile = None,
    tokenizer: TokenizerFile = None,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Time each video preset, and measure how far it lands from `paper`."""
    options = dict(locals())
    from ..core.evaluation.presets import compare_presets

    rows = run(compare_presets, options)["presets"]
    typer.echo(f"{'preset':<10}{'seconds':>10}{'speed-up':>10}{'PSNR, dB':>10}{'seam':>8}")
    for name, row in rows.items():
        figures = f"{row['seconds']:>10.1f}{row['speedup']:>10.2f}{row['psnr'] or 'equal':>10}"
        typer.echo(f"{name:<10}{figures}{row['seam']['ratio'] or '-':>8}")
