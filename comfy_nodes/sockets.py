"""Our socket types, and widgets made from the settings."""

from typing import Any, get_args

from comfy_api.latest import io

from ..core.base.settings import DEFAULT_PRESET, Limited, Preset

CATEGORY, VIDEO_CATEGORY = "PanoRoam", "PanoRoam/video"
DepthSocket = io.Custom("PANOROAM_DEPTH")
SurfaceSocket = io.Custom("PANOROAM_SURFACE")
TrajectorySocket = io.Custom("PANOROAM_TRAJECTORY")
GraphSocket = io.Custom("PANOROAM_GRAPH")
PhotoSocket = io.Custom("PANOROAM_PHOTO")
SegmentsSocket = io.Custom("PANOROAM_SEGMENTS")
FROM_PRESET = -1


def number(settings: type[Limited], name: str, tooltip: str, **options: Any) -> io.Input:
    """A widget with the default and the range of one setting."""
    spec = settings.__dataclass_fields__[name]
    low, high = settings.limits(name)
    widget, step = (io.Float, 0.01) if spec.type is float else (io.Int, 1)
    return widget.Input(
        name, **{"default": spec.default, "min": low, "max": high, "step": step, **options}, tooltip=tooltip
    )


def preset_override(settings: type[Limited], name: str, tooltip: str) -> io.Input:
    return number(
        settings, name, f"{tooltip} -1 takes the preset's.", default=FROM_PRESET, min=FROM_PRESET, advanced=True
    )


def overrides(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value != FROM_PRESET}


def preset_input(
    tooltip: str = "draft is quick, and standard more thorough. paper uses RoamScene3D's settings and is far slower.",
) -> io.Input:
    return io.Combo.Input("preset", options=list(get_args(Preset)), default=DEFAULT_PRESET, tooltip=tooltip)


def prefix_input(default: str) -> io.Input:
    return io.String.Input("filename_prefix", default=default, tooltip="Under the output folder; a number is added.")
