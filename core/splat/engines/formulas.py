"""The arithmetic of one splat and one SSIM window, with gradients worked by hand. numba and Triton both compile it.

So it keeps to what both understand: numbers, tuples of them, min, max, exp and sqrt. In Triton a number is a
block of them. A `splat` is a row of `Splats.table`, a `row` is one of an optimiser's, and a `lens` is from `lens_of`.
"""

import math
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any, TypeAlias

from ...sphere.cameras import Camera
from ..optimiser import MAX_LOGIT, MIN_SPLIT
from ..projection import BLUR, MAX_OPACITY, NEAR, margins

Number: TypeAlias = Any
Numbers: TypeAlias = Any


def dot(a: Numbers, b: Numbers) -> Number:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Numbers, b: Numbers) -> Numbers:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def times(a: Numbers, b: Numbers) -> Numbers:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


def mix(s: Number, a: Numbers, t: Number, b: Numbers) -> Numbers:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


def unturn(w: Number, axis: Numbers, vector: Numbers) -> Numbers:
    """A vector in the frame of the quaternion (w, axis), which need not be of unit length."""
    first = cross(vector, axis)
    return mix(1.0, vector, 2 / (w * w + dot(axis, axis)), mix(w, first, 1.0, cross(first, axis)))


def in_camera(mean: Numbers, lens: Numbers) -> Numbers:
    offset = mix(1.0, mean, -1.0, lens[0])
    return dot(lens[1], offset), dot(lens[2], offset), dot(lens[3], offset)


def shows(mean: Numbers, lens: Numbers) -> Number:
    x, y, z = in_camera(mean, lens)
    return (max(x, -x) < lens[5][0] * z) & (max(y, -y) < lens[5][1] * z) & (z > lens[5][2])


def activated(row: Numbers) -> Numbers:
    x, y, z, s0, s1, s2, q0, q1, q2, q3, logit, red, green, blue = row
    return (
        x,
        y,
        z,
        math.exp(s0),
        math.exp(s1),
        math.exp(s2),
        q0,
        q1,
        q2,
        q3,
        1 / (1 + math.exp(-logit)),
        red,
        green,
        blue,
    )


def sight(splat: Numbers, lens: Numbers) -> Numbers:
    """Its slopes p, q and depth z; then in its own frame, the pixels across and down that a metre makes, and ahead."""
    x, y, z = in_camera(splat, lens)
    p, q, zoom, w, axis = x / z, y / z, lens[4][0] / z, splat[6], (splat[7], splat[8], splat[9])
    right, down, ahead = unturn(w, axis, lens[1]), unturn(w, axis, lens[2]), unturn(w, axis, lens[3])
    return p, q, z, mix(zoom, right, -zoom * p, ahead), mix(zoom, down, -zoom * q, ahead), ahead


def ellipse(splat: Numbers, lens: Numbers) -> Numbers:
    """A row of `project`, then the depth."""
    p, q, z, right, down, _ = sight(splat, lens)
    scales = splat[3], splat[4], splat[5]
    across, along = times(scales, right), times(scales, down)
    uu, uv, vv = dot(across, across), dot(across, along), dot(along, along)
    inverse = 1 / (max(uu * vv - uv * uv, 0.0) + BLUR * (uu + vv + BLUR))
    u, v, opacity = lens[4][0] * p + lens[4][1], lens[4][0] * q + lens[4][2], min(splat[10], MAX_OPACITY)
    red, green, blue = max(splat[11], 0.0), max(splat[12], 0.0), max(splat[13], 0.0)
    return u, v, (vv + BLUR) * inverse, -uv * inverse, (uu + BLUR) * inverse, opacity, red, green, blue, z


def radii(a: Number, b: Number, c: Number, strength: Number) -> Numbers:
    """Pixels across and down to where an ellipse fades out. `strength` is the log of its opacity over `MIN_ALPHA`."""
    reach = 2 * max(strength, 0.0) / max(a * c - b * b, 1e-12)
    return math.sqrt(reach * c), math.sqrt(reach * a)


def row_gradient(row: Numbers, lens: Numbers, shape: Numbers, slopes: Numbers) -> Numbers:
    """From the gradient `slopes` of its ellipse, whose inverse covariance is `shape`."""
    splat = activated(row)
    a, b, c = shape
    d_u, d_v, d_a, d_b, d_c, d_opacity, d_red, d_green, d_blue = slopes
    d_uu, d_vv = -(a * a * d_a + a * b * d_b + b * b * d_c), -(b * b * d_a + b * c * d_b + c * c * d_c)
    d_uv = -(2 * a * b * d_a + (a * c + b * b) * d_b + 2 * b * c * d_c)
    p, q, z, right, down, ahead = sight(splat, lens)
    squares = splat[3] * splat[3], splat[4] * splat[4], splat[5] * splat[5]
    d_right, d_down = times(squares, mix(2 * d_uu, right, d_uv, down)), times(squares, mix(d_uv, right, 2 * d_vv, down))
    s0, s1, s2 = mix(1.0, times(right, d_right), 1.0, times(down, d_down))
    d_p, d_q = lens[4][0] * (d_u - dot(d_right, ahead) / z), lens[4][0] * (d_v - dot(d_down, ahead) / z)
    x, y, z = mix(1 / z, mix(d_p, lens[1], d_q, lens[2]), -(s0 + s1 + s2 + p * d_p + q * d_q) / z, lens[3])
    # The torque about its own axes, taken to the quaternion.
    w, axis = splat[6], (splat[7], splat[8], splat[9])
    two = 2 / (w * w + dot(axis, axis))
    torque = mix(two, cross(d_right, right), two, cross(d_down, down))
    q1, q2, q3 = mix(w, torque, 1.0, cross(axis, torque))
    d_logit = d_opacity * splat[10] * (1 - splat[10]) * (splat[10] <= MAX_OPACITY)
    red, green, blue = d_red * (row[11] >= 0), d_green * (row[12] >= 0), d_blue * (row[13] >= 0)
    return x, y, z, s0, s1, s2, -dot(axis, torque), q1, q2, q3, d_logit, red, green, blue


def pull(shape: Numbers, slopes: Numbers, lens: Numbers) -> Number:
    """The gradient of its place on the screen, if it is wide enough to split."""
    wide = min(shape[0], shape[2]) * MIN_SPLIT * MIN_SPLIT < 1
    return math.sqrt(slopes[0] * slopes[0] + slopes[1] * slopes[1]) * wide / (4 * lens[4][1])


def adam(gradient: Number, mean: Number, square: Number, blend: Numbers, unbias: Numbers, floor: Number) -> Numbers:
    """The new moments, and how far to go against the gradient, in steps."""
    mean, square = mean + (gradient - mean) * blend[0], square + (gradient * gradient - square) * blend[1]
    return mean, square, mean * unbias[0] / math.sqrt(square * unbias[1] + floor)


def bounded(row: Numbers, largest: Number) -> Numbers:
    x, y, z, s0, s1, s2, q0, q1, q2, q3, logit, red, green, blue = row
    s0, s1, s2, logit = min(s0, largest), min(s1, largest), min(s2, largest), min(logit, MAX_LOGIT)
    red, green, blue = min(max(red, 0.0), 1.0), min(max(green, 0.0), 1.0), min(max(blue, 0.0), 1.0)
    return x, y, z, s0, s1, s2, q0, q1, q2, q3, logit, red, green, blue


def ssim_slopes(a: Number, b: Number, squares: Number, product: Number, dim: Number, flat: Number) -> Numbers:
    """How one window's SSIM changes with a pixel x whose truth is y, over the pixel's weight: s0 + s1 x + s2 y.

    From the window's means of x, y, x x + y y and x y, and SSIM's two constants.
    """
    both, powers = a * b + a * b, a * a + b * b
    light, spread = powers + dim, squares - powers + flat
    luminance, structure = (both + dim) / light, (product + product - both + flat) / spread
    of_y = (luminance + luminance) / spread
    of_x, shift = -of_y * structure, (b - a * luminance) * structure / light
    return shift + shift - of_x * a - of_y * b, of_x, of_y


_FORMULAS = {name: value for name, value in vars().items() if getattr(value, "__globals__", None) is globals()}


def compiled(jit: Callable[..., Any], constant: Callable[[float], Any] = float, **names: Any) -> SimpleNamespace:
    """Copies of the functions above for one compiler, which call each other, and see `names` in place of Python's."""
    scope = {name: constant(value) if isinstance(value, float) else value for name, value in globals().items()} | names
    scope |= {name: jit(FunctionType(formula.__code__, scope)) for name, formula in _FORMULAS.items()}
    return SimpleNamespace(**scope)


def lens_of(camera: Camera) -> tuple[tuple[float, ...], ...]:
    """Position; right, down and forward; focal length and the screen's centre; the slopes and depth that cull."""
    screen, limits = (camera.focal, camera.size / 2, camera.shape[0] / 2), (*margins(camera), NEAR)
    return tuple(tuple(map(float, part)) for part in (camera.position, *camera.axes, screen, limits))
