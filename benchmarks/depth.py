"""Joining twenty views' depth: the direct solve against RoamScene3D's hash-grid fit, on the same predictions.

The fit has the paper's settings (IV-A). It is spared the normal term, since the model gives no normals.
"""

import math
from itertools import product

import numpy as np
import torch
from measure import ROOM, Row, once
from torch.nn.functional import smooth_l1_loss, softplus

from panoroam import estimate_depth
from panoroam.core.depth.estimate import FOV
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import icosahedron
from panoroam.core.sphere.directions import panorama_rays

from random_models import ImperfectDepth, depth_error

HEIGHT, STEPS, SAMPLES = 1024, 2000, 512
LEVELS, TABLE = 16, 2**19


class HashField(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(1e-4 * torch.randn(LEVELS * TABLE, 2))
        linear = torch.nn.Linear
        self.net = torch.nn.Sequential(linear(3 + 2 * LEVELS, 64), torch.nn.Softplus(100), linear(64, 64))
        self.net.extend([torch.nn.Softplus(100), linear(64, 1)])
        self.register_buffer("sizes", torch.logspace(4, 11, LEVELS, base=2)[:, None])
        self.register_buffer("offsets", torch.arange(LEVELS) * TABLE)

    def forward(self, rays):
        places = (0.49 * rays + 0.49)[:, None] * self.sizes
        cells, within = places.long(), places.frac()
        within = within**2 * (3 - 2 * within)
        rows, weights = [], []
        for corner in product((0, 1), repeat=3):
            x, y, z = (cells[..., axis] + corner[axis] for axis in range(3))
            rows.append(((x ^ y * 2654435761 ^ z * 805459861) & (TABLE - 1)) + self.offsets)
            weights.append(math.prod(within[..., a] if corner[a] else 1 - within[..., a] for a in range(3)))
        found = self.table.index_select(0, torch.stack(rows).flatten()).view(8, len(rays), LEVELS, 2)
        features = (found * torch.stack(weights)[..., None]).sum(0).flatten(1)
        return softplus(1 - self.net(torch.cat([rays, features], 1))[:, 0])


def hash_grid_fit(depths, device):
    cameras = icosahedron(depths.shape[1], math.tan(math.radians(FOV) / 2))
    rays = torch.tensor(np.array([camera.rays() for camera in cameras]), device=device).flatten(1, 2)
    distances = (
        depths.to(device).flatten(1)
        / (rays @ rays.new_tensor(np.array([c.axes[2] for c in cameras]))[..., None])[..., 0]
    )
    solid = distances < 30 * distances.median(1, keepdim=True).values  # the paper has no sky, so it is kept from it
    distances = distances / ((distances * solid).sum(1) / solid.sum(1))[:, None]
    field = HashField().to(device)
    scales = torch.full((len(cameras), 1), math.log(math.e - 1), device=device, requires_grad=True)
    biases = torch.zeros(depths.shape, device=device, requires_grad=True)
    groups = [
        {"params": field.parameters(), "lr": 1e-2},
        {"params": [scales], "lr": 1e-1},
        {"params": [biases], "lr": 1e-2},
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: 0.495 * math.cos(math.pi * step / STEPS) + 0.505
    )
    view = torch.arange(len(cameras), device=device)[:, None]
    for step in range(STEPS):
        pick = torch.randint(rays.shape[1], (len(cameras), SAMPLES), device=device)
        said = softplus(scales) * distances[view, pick]
        loss = 0.1 * (softplus(scales).mean() - 1).square()
        if step >= STEPS // 2:  # the biases join half way, as in the authors' code
            said = said + biases.flatten(1)[view, pick]
            steps = (biases.diff(dim=axis) for axis in (1, 2))
            loss = loss + 0.01 * sum(smooth_l1_loss(part, torch.zeros_like(part), beta=0.01) for part in steps)
        kept = solid[view, pick]
        loss = loss + smooth_l1_loss(field(rays[view, pick][kept]), said[kept], beta=0.5)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        everywhere = torch.tensor(panorama_rays(HEIGHT), device=device).flatten(0, 1)
        return torch.cat([field(part) for part in everywhere.split(2**15)]).view(HEIGHT, -1).cpu().numpy()


class Replay:
    """Gives its first answer ever after, so that the model's time is in neither figure."""

    def __init__(self, model):
        self.model, self.kind, self.answer = model, model.kind, None

    def __call__(self, views, fov):
        self.answer = self.model(views, fov) if self.answer is None else self.answer
        return self.answer


def rows(size, device, folder):
    """The solve runs on the CPU, and the fit on the device."""
    room, found = generate_room(ROOM), {}
    image, model = torch.tensor(panorama_rays(HEIGHT) + 1) / 2, Replay(ImperfectDepth(room, "depth"))
    estimate_depth(image, model)
    direct = once(lambda: found.update(direct=estimate_depth(image, model).numpy()))
    fitted = "the paper's hash grid", once(lambda: found.update(grid=hash_grid_fit(model.answer, device)))
    truth = room.distance(np.zeros(3), panorama_rays(HEIGHT))
    note = "mean error {:.2%} against {:.2%}".format(*(depth_error(part, truth)[0] for part in found.values()))
    yield Row("Joining twenty views' depth", f"{2 * HEIGHT} wide", warm=direct, baseline=fitted, note=note)
