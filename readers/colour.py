"""Any mode and colour profile, as the 8-bit sRGB that a viewer shows."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_NEARLY_WHITE = 230  # of 255 in each channel; a lighter grey is hard to make out on white
_SOLID = 0.95  # the share of the highest opacity from which a pixel is content and not its edge
_PROBE = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 1, -1).transpose(1, 2, 0)


def flatten(image: Image.Image) -> Image.Image:
    """Any mode as L or RGB. Transparency is laid on white, or on black if all else is white."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        shown = Image.new("RGB", image.size, "black" if _is_white_cutout(layer) else "white")
        shown.paste(_in_srgb(layer.convert("RGB"), profile), mask=layer)
        return shown
    if image.mode in ("1", "L"):
        return image if image.mode == "L" else image.convert("L")
    return _in_srgb(image if image.mode in ("RGB", "CMYK") else image.convert("RGB"), profile)


def _is_white_cutout(layer: Image.Image) -> bool:
    """Whether a white page would hide it. Edges do not count, since resizing darkens them."""
    pixels = np.asarray(layer)
    clearest, densest = int(pixels[..., 3].min()), int(pixels[..., 3].max())
    if 2 * clearest >= densest:
        return False
    return bool(pixels[pixels[..., 3] >= _SOLID * densest][:, :3].min() >= _NEARLY_WHITE)


def _in_srgb(image: Image.Image, profile: object) -> Image.Image:
    transform = _transform(profile, image.mode) if profile and isinstance(profile, bytes) else None
    if transform is not None:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a damaged profile or another mode's, which viewers ignore."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # so that threads can share it
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        moved = np.asarray(transform.apply(Image.fromarray(_PROBE.astype(np.uint8)))) - _PROBE
        if np.abs(moved).max() <= 2:
            return None
    return transform


def _eight_bits(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image))
    peak = float(values.max())
    usual_whites = (1.0, 255.0) if image.mode == "F" else (65535.0,)
    white = next((usual for usual in usual_whites if peak <= usual), peak)
    grey = np.rint(values.clip(0) * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)
