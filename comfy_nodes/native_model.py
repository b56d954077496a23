"""OmniRoam's network as a native MODEL: ComfyUI offloads it, patches it with LoRAs and can sample it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import torch
from comfy import conds, latent_formats, model_base, model_management, model_patcher, supported_models_base
from comfy.ldm.modules import attention as host_attention
from torch import Tensor

from ..core.base.device import half_precision
from ..core.base.errors import InputError
from ..core.base.settings import SAMPLER_PRESETS, Stage
from ..core.base.store import fingerprint_weights
from ..core.omniroam.attention import Attend, attend
from ..core.omniroam.checkpoint import read_checkpoint, require_stage
from ..core.omniroam.cost import network_memory
from ..core.omniroam.model import Model, full_context, width_advice
from ..core.omniroam.network import CHUNK_TOKENS, Conditions, Network
from ..core.omniroam.solver import as_trained
from ..core.omniroam.spec import PIXELS_PER_LATENT, Spec

WALK = "panoroam_walk"  # the conditioning's key for the source latents and the `Conditions`


class HostNetwork(Network):
    def __init__(self, spec: Spec, operations: Any, device: Any, dtype: torch.dtype, **unused: Any) -> None:
        super().__init__(spec, operations, device, dtype)
        self.dtype = dtype

    def forward(
        self, x: Tensor, timestep: Tensor, context: Tensor, source: Tensor, camera: Tensor, speed: Tensor, **rest: Any
    ) -> Tensor:
        both, attention = torch.cat([x, source], 2), _attention(rest.get("transformer_options", {}))
        texts, conditions = [self.read(context)], Conditions(camera, speed)
        return self.predict(both, as_trained(timestep), texts, conditions, attention, wanted=x.shape[2])[0]


class Config(supported_models_base.BASE):
    unet_extra_config: ClassVar[dict[str, Any]] = {}
    sampling_settings: ClassVar[dict[str, Any]] = {"shift": SAMPLER_PRESETS["paper"].shift}
    latent_format = latent_formats.Wan21


class OmniRoam(model_base.BaseModel):
    def __init__(self, config: Config, name: str, identity: str) -> None:
        super().__init__(config, model_base.ModelType.FLOW, unet_model=HostNetwork)
        self.spec, self.name, self.identity = config.unet_config["spec"], name, identity

    def extra_conds(self, **given: Any) -> dict[str, Any]:
        require_stage(self.spec, "preview", self.name)
        if WALK not in given:
            raise InputError("conditioning", "has no panorama or path", "Pass both through OmniRoam Conditioning")
        source, conditions = given[WALK]
        if source.shape[1:] != given["noise"].shape[1:]:
            raise InputError("latent", "is not the size of the panorama's", "Use the one from OmniRoam Conditioning")
        values = {"source": source, "camera": conditions.camera, "speed": conditions.speed}
        values["c_crossattn"] = full_context(given["cross_attn"], self.spec)
        return {name: conds.CONDRegular(value) for name, value in values.items()}

    def memory_required(self, input_shape: list[int], cond_shapes: Any = None) -> int:
        """The stock estimate would leave out the source half."""
        width = input_shape[-1] * PIXELS_PER_LATENT
        return input_shape[0] * network_memory(self.spec, width, self.get_dtype_inference())


def load(path: str, disable_dynamic: bool = False) -> model_patcher.ModelPatcher:
    checkpoint, device = read_checkpoint(Path(path)), model_management.get_torch_device()
    usable = [half_precision(device), torch.float32]  # ComfyUI would prefer float16 to what it was trained in
    count = sum(value.numel() for value in checkpoint.weights.values())
    dtype = model_management.unet_dtype(model_params=count, supported_dtypes=usable)
    config = Config({"spec": checkpoint.spec})
    config.set_inference_dtype(dtype, model_management.unet_manual_cast(dtype, device, usable))
    model = OmniRoam(config, Path(path).name, fingerprint_weights(checkpoint.weights))
    kind = model_patcher.ModelPatcher if disable_dynamic else model_patcher.CoreModelPatcher
    patcher = kind(model, load_device=device, offload_device=model_management.unet_offload_device())
    model.to(patcher.offload_device)
    model.load_model_weights(dict(checkpoint.weights), assign=patcher.is_dynamic())
    patcher.cached_patcher_init = load, (path,)
    return patcher


def spec_of(patcher: model_patcher.ModelPatcher, stage: Stage) -> Spec:
    if not isinstance(patcher.model, OmniRoam):
        raise InputError(
            "model", "is not OmniRoam's", "Load it with Load OmniRoam Model, which keeps the camera layers"
        )
    require_stage(patcher.model.spec, stage, patcher.model.name)
    return patcher.model.spec


def as_model(patcher: model_patcher.ModelPatcher, stage: Stage) -> Model:
    spec, dtype = spec_of(patcher, stage), patcher.model.get_dtype_inference()

    @contextmanager
    def running(working_memory: int) -> Iterator[Network]:
        with width_advice(stage):
            model_management.load_models_gpu([patcher], memory_required=working_memory)
            patcher.model.diffusion_model.chunk.size = CHUNK_TOKENS  # it outlives the run in which memory was short
            patcher.pre_run()
            try:
                yield patcher.model.diffusion_model
            finally:
                patcher.cleanup()

    attention = _attention(patcher.model_options.get("transformer_options", {}))
    identity = spec, patcher.model.identity, patcher.patches, patcher.model.get_dtype(), dtype, attention
    return Model(spec, identity, patcher.load_device, dtype, running, attention)


def _attention(options: dict[str, Any]) -> Attend:
    """ComfyUI's, where the user has chosen a special kernel. Ours otherwise, which also bounds its memory."""
    special = model_management.sage_attention_enabled() or model_management.flash_attention_enabled()
    if not special and "optimized_attention_override" not in options:
        return attend

    def hosts(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        shapes = {"skip_reshape": True, "skip_output_reshape": True}
        return host_attention.optimized_attention(q, k, v, q.shape[1], transformer_options=options, **shapes)

    return hosts
