"""The analytic room, saved as cameras and editors save panoramas."""

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from panoroam.core.base.settings import PictureSettings
from panoroam.core.panorama.load import load_panorama

import truth

HEIGHT = 128
RAYS = truth.rays(HEIGHT)
IMAGE, DISTANCE = truth.cast(np.zeros(3), RAYS)


def xmp(prefix="GPano", elements=False, **fields):
    head = f'<rdf:Description rdf:about="" xmlns:{prefix}="http://ns.google.com/photos/1.0/panorama/"'
    if elements:
        body = "".join(f"\n <{prefix}:{name}>{value}</{prefix}:{name}>" for name, value in fields.items())
        text = f"{head}>{body}</rdf:Description>"
    else:
        text = head + "".join(f' {prefix}:{name}="{value}"' for name, value in fields.items()) + "/>"
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF>{text}</rdf:RDF></x:xmpmeta>'.encode()


def area(left, top, width, height, full=2 * HEIGHT, scale=1):
    sizes = {"FullPanoWidth": full, "FullPanoHeight": full // 2, "CroppedAreaLeft": left, "CroppedAreaTop": top}
    sizes |= {"CroppedAreaImageWidth": width, "CroppedAreaImageHeight": height}
    return {f"{name}Pixels": value * scale for name, value in sizes.items()}


def save(path, pixels, **tags):
    chunks = PngInfo()
    if tags:
        chunks.add_itxt("XML:com.adobe.xmp", xmp(**tags).decode())
    Image.fromarray(pixels).save(path, pnginfo=chunks, compress_level=1)
    return path


def load(path, remove=None, flatten=None, **settings):
    return load_panorama(path, PictureSettings(**settings), remove, flatten)


def shot(heading=0, pitch=0, roll=0, rays=RAYS):
    """Colours and distances from a camera posed as Google's specification has it, in its own axes.

    They are x east, y north and z up, and R = R_z(-heading) R_x(pitch) R_y(roll) takes the camera's to the world's.
    """
    (ch, cp, cr), (sh, sp, sr) = (f(np.radians([-heading, pitch, roll])) for f in (np.cos, np.sin))
    turn = np.array([[ch, -sh, 0], [sh, ch, 0], [0, 0, 1]]) @ [[1, 0, 0], [0, cp, -sp], [0, sp, cp]]
    turn = turn @ [[cr, 0, sr], [0, 1, 0], [-sr, 0, cr]]
    return truth.cast(np.zeros(3), (rays[..., [2, 0, 1]] @ turn.T)[..., [1, 2, 0]])


def wrong(image, expected=IMAGE):
    """The share of pixels that have another colour, not counting the floor's stripes."""
    return (np.abs(image.astype(int) - expected).max(-1) > 64).mean()
