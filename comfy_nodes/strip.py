"""What Refine Segmenter's strip is told. Its widget is in web/strip.

Only Refine Sampler knows which segments are done, since that depends on its model, prompts and seed. The two nodes'
reports meet in the browser, by the name of the cut.
"""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from server import PromptServer

from ..core.base.store import fingerprint
from ..core.jobs.refine import Segments
from ..core.video.proxy import thumbnails
from ..core.video.video import Video
from . import host


@dataclass(frozen=True)
class Cut:
    """The value on a segments socket."""

    video: Video
    plan: Segments

    @property
    def name(self) -> str:
        return fingerprint(str(self.video.path), replace(self.plan, seeds={}))

    def strip(self) -> dict[str, Any]:
        pictures = thumbnails(self.video, self.plan.middles(), host.progress_bar())
        encoded = [b64encode(picture).decode() for picture in pictures]
        return {"cut": self.name, "frames": self.plan.frames, "pictures": encoded}

    def report(self, done: Sequence[bool]) -> dict[str, Any]:
        """Tell the page now, and return what it was told."""
        seeds = {number: str(seed) for number, seed in self.plan.seeds.items()}  # too large for JavaScript's numbers
        state, server = {"cut": self.name, "done": list(done), "seeds": seeds}, PromptServer.instance
        server.send_sync("panoroam_done", state, server.client_id)
        return state
