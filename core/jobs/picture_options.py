"""How a job that starts from a panorama's file can be asked to read it."""

from dataclasses import dataclass, fields
from pathlib import Path

from ..base.errors import InputError
from ..base.settings import Levelling, Limited, PictureSettings, Projection
from ..panorama.load import Source, load_panorama, read_mask


@dataclass(frozen=True, kw_only=True)
class PictureOptions(Limited):
    projection: Projection | None = None
    level: Levelling | None = None
    heading: float | None = None
    tripod: float | None = None
    exposure: float | None = None
    remove: str | Path | None = None

    def picture_settings(self) -> PictureSettings:
        return PictureSettings().override(
            **{field.name: getattr(self, field.name) for field in fields(PictureSettings)}
        )

    def load(self, path: str | Path, flatten: str | Path | None = None, widest: int | None = None) -> Source:
        remove, flat = (None if mask is None else read_mask(Path(mask)) for mask in (self.remove, flatten))
        return load_panorama(Path(path), self.picture_settings(), remove, flat, widest)

    def require_unused(self, flatten: str | Path | None = None) -> None:
        """Where the start is a prompt, a photo or a video."""
        if self.picture_settings() != PictureSettings() or self.remove or flatten:
            subject = "projection, level, heading, tripod, exposure and masks"
            raise InputError(subject, "these are for a panorama's file", "Leave them out, or start from one")
