"""Vision-language models: on this machine, or behind an OpenAI-compatible server."""

import base64
import io
import json
import math
import os
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from http.client import HTTPException, IncompleteRead, responses
from typing import Any
from urllib.error import HTTPError, URLError

import numpy as np
import torch
from PIL import Image

from ..base.device import half_precision
from ..base.errors import InputError, Setback
from ..base.memory import memory_advice
from ..base.models import LOCAL_CODE_ONLY, loading
from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.version import VERSION

URL_VARIABLE, MODEL_VARIABLE, KEY_VARIABLE = "PANOROAM_VLM_URL", "PANOROAM_VLM_MODEL", "PANOROAM_VLM_KEY"
MAX_TOKENS = 640
SERVER, ROUTE = f"The server at {URL_VARIABLE}", "/chat/completions"
PATIENCE, FIRST_PAUSE, LONGEST_PAUSE = 300, 1.0, 90  # seconds: for one answer, and between tries
TRIES, MAX_REPLY = 4, 2**22
CURES = {  # by status, or by its hundred
    300: "Give the address that it has moved to",
    400: f"Check that {MODEL_VARIABLE} takes pictures, and check {KEY_VARIABLE}",
    401: f"Check {KEY_VARIABLE}",
    404: f"Check the address, which usually ends in /v1, and {MODEL_VARIABLE}",
    429: "Try again later, or check the account's quota",
    500: "Try again later, or see its log",
}


@dataclass(frozen=True)
class LocalDescriber:
    network: Any
    processor: Any
    progress: Progress

    @classmethod
    def load(cls, source: str, device: torch.device, progress: Progress) -> "LocalDescriber":
        from transformers import AutoModelForImageTextToText, AutoProcessor

        with loading(source, "a vision-language model"):
            processor = AutoProcessor.from_pretrained(source, **LOCAL_CODE_ONLY)
            network = AutoModelForImageTextToText.from_pretrained(
                source, dtype=half_precision(device), **LOCAL_CODE_ONLY
            )
            return cls(network.to(device), processor, progress)

    @torch.no_grad()
    @memory_advice("The vision-language model", "Choose a smaller one or a server, or run on the CPU")
    def __call__(self, image: np.ndarray, question: str) -> str:
        content = [{"type": "image", "image": Image.fromarray(image)}, {"type": "text", "text": question}]
        inputs = self.processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self.network.device, self.network.dtype)
        asked = inputs["input_ids"].shape[1]

        def stuck(tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            """Small models fall into loops: stop once the last stretch has been said twice before."""
            said = tokens[0, asked:]
            self.progress("Describing", len(said), MAX_TOKENS)
            return ((said.unfold(0, min(48, len(said)), 1) == said[-48:]).all(1).sum() > 2)[None]

        tokens = self.network.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False, stopping_criteria=[stuck])
        self.progress("Describing", MAX_TOKENS, MAX_TOKENS)
        return self.processor.decode(tokens[0, asked:], skip_special_tokens=True)


@dataclass(frozen=True)
class ServerDescriber:
    """No message quotes the address or the server's own words, and none is chained: all can hold the key."""

    url: str = field(repr=False)
    model: str
    key: str = field(repr=False)
    progress: Progress = silent

    @classmethod
    def from_environment(cls, progress: Progress = silent) -> "ServerDescriber":
        """Only from there: a shared workflow must not choose where a picture is sent."""
        url, model, key = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, MODEL_VARIABLE, KEY_VARIABLE))
        base, mark, query = url.partition("?")
        if "@" in base:
            raise InputError(URL_VARIABLE, "holds a name or a password", f"Put the key in {KEY_VARIABLE}")
        if not url.startswith(("http://", "https://")) or not model:
            cure = f"Set {URL_VARIABLE} (such as http://localhost:11434/v1), {MODEL_VARIABLE} and any {KEY_VARIABLE}"
            raise InputError("objects", "no server is set", cure)
        if not (key.isascii() and key.isprintable()):
            raise InputError(KEY_VARIABLE, "holds a character that cannot be sent", "Copy the key again")
        return cls(f"{base.rstrip('/').removesuffix(ROUTE)}{ROUTE}{mark}{query}", model, key, progress)

    def __call__(self, image: np.ndarray, question: str) -> str:
        Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        picture = {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"}
        content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": question}]
        body = json.dumps({"model": self.model, "messages": [{"role": "user", "content": content}]}).encode()
        for attempt in range(1, TRIES + 1):
            pause = FIRST_PAUSE * 2 ** (attempt - 1)
            try:
                if words := _words(self._post(body)):
                    return words
            except (OSError, HTTPException, ValueError, LookupError, TypeError, RecursionError) as error:
                pause = max(pause, _pause_after(error))
                if attempt == TRIES or pause > LONGEST_PAUSE:
                    raise _refusal(error) from None
            self._wait(pause * (attempt < TRIES))
        logger.warning(f"{SERVER} gave an empty reply {TRIES} times.")
        return ""

    def _post(self, body: bytes) -> bytes:
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"PanoRoam/{VERSION}",
        }  # some gateways bar Python's
        headers |= {"Authorization": f"Bearer {self.key}"} if self.key else {}
        request, reply = urllib.request.Request(self.url, body, headers), bytearray()
        deadline = time.monotonic() + PATIENCE
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=PATIENCE) as response:
            while block := response.read1(2**16):  # gateways send blanks while the model works, without end if it hangs
                reply += block
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(reply) > MAX_REPLY:
                    raise ValueError
            if response.length:
                raise IncompleteRead(b"")
        return bytes(reply)

    def _wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.progress("Describing", 0, 1)  # a chance to cancel
            time.sleep(min(left, 0.2))


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


def _words(reply: bytes) -> str:
    choices = json.loads(reply)["choices"] if reply.strip() else []
    content = dict(choices[0]["message"]).get("content") if choices else None
    if isinstance(content, list):
        content = "".join(dict(part).get("text", "") for part in content)
    return str(content or "").strip()


def _pause_after(error: Exception) -> float:
    """The least seconds before another try; infinite if that is of no use."""
    if not isinstance(error, HTTPError):
        dropped = isinstance(getattr(error, "reason", error), ConnectionResetError | BrokenPipeError | IncompleteRead)
        return 0 if dropped else math.inf
    if error.code not in (408, 429) and error.code < 500:
        return math.inf
    asked = error.headers.get("Retry-After", "")
    with suppress(ValueError):
        return float(asked)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(asked).timestamp() - time.time()
    return 0


def _refusal(error: Exception) -> Setback:
    if isinstance(error, HTTPError):
        cause = f"answered {error.code} {responses.get(error.code, '')}".strip()
        cure = CURES.get(error.code) or CURES.get(error.code // 100 * 100, CURES[500])
        return Setback(SERVER, cause, cure)
    reason = error.reason if isinstance(error, URLError) else error
    if isinstance(reason, TimeoutError):
        return Setback(SERVER, f"gave no answer in {PATIENCE} s", "Try again, or choose a quicker model")
    if isinstance(reason, OSError | HTTPException):
        cause = f"gave no answer ({getattr(reason, 'strerror', None) or type(reason).__name__})"
        return Setback(SERVER, cause, "Check the address, and that it is running")
    return Setback(SERVER, "gave something other than a chat completion", CURES[404])
