"""Raster formats to 8-bit RGBA, within limits of size."""

import io
import struct
import warnings

import numpy as np
from PIL import IcoImagePlugin, Image, ImageOps, UnidentifiedImageError

from toprank.errors import InputError

MAX_BYTES = 30_000_000
MAX_PIXELS = 50_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "AVIF", "TIFF")
_DRAFT_SIZE = (512, 512)
_ICO_SIGNATURES = (b"\0\0\1\0", b"\0\0\2\0")
_MAX_FRAMES = 64

# Our own limit is lower and gives a reason, so Pillow's warning is only noise.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(InputError):
    """The message is a short reason, fit for a cell of `skipped.csv`."""


def check_pixels(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise UnreadableImage(f"too large: {size[0]} x {size[1]} pixels is over {MAX_PIXELS // 10**6} megapixels")


def decode_raster(data: bytes) -> tuple[Image.Image, str]:
    """The picture, and the usual file extension of its format."""
    try:
        if data.startswith(_ICO_SIGNATURES):
            return _best_frame(data), "ico"
        picture = Image.open(io.BytesIO(data), formats=_FORMATS)
        check_pixels(picture.size)
        extension = "jpg" if picture.format in ("JPEG", "MPO") else str(picture.format).lower()
        picture.draft(None, _DRAFT_SIZE)
        ImageOps.exif_transpose(picture, in_place=True)
        return _rgba(picture), extension
    except UnreadableImage:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a supported format") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"too large: over {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, TypeError, RuntimeError, struct.error) as error:
        raise UnreadableImage(f"damaged image: {error}") from error


def _rgba(picture: Image.Image) -> Image.Image:
    if not picture.mode.startswith("I"):
        return picture.convert("RGBA")
    # Pillow's own conversion clips 16-bit grey to white.
    deep = np.asarray(picture)
    grey = (deep.clip(0, 65535) >> 8).astype(np.uint8)
    alpha = np.where(deep == picture.info.get("transparency", -1), np.uint8(0), np.uint8(255))
    return Image.fromarray(np.dstack([grey, grey, grey, alpha]))


def _best_frame(data: bytes) -> Image.Image:
    """The largest, then deepest, frame that decodes and shows something.

    Pillow alone prefers the fewest colours, and trusts a directory that real files often get wrong.
    """
    icon = IcoImagePlugin.IcoFile(io.BytesIO(_ICO_SIGNATURES[0] + data[4:]))
    headers = [_corrected(entry, data) for entry in icon.entry[:_MAX_FRAMES] if entry.offset + 26 <= len(data)]
    blank = None
    for header in sorted(headers, key=lambda header: (header.square, header.bpp), reverse=True):
        check_pixels(header.dim)
        try:
            frame = _decode_frame(icon, header)
        except (OSError, ValueError, SyntaxError):
            continue
        if frame.getbbox():
            return frame
        blank = frame
    if blank is None:
        raise UnreadableImage("damaged image: no frame of the ICO file can be read")
    return blank


def _corrected(entry: IcoImagePlugin.IconHeader, data: bytes) -> IcoImagePlugin.IconHeader:
    """The entry with the size and depth that the frame itself declares."""
    if data.startswith(b"\x89PNG", entry.offset):
        width, height = struct.unpack_from(">II", data, entry.offset + 16)
        return entry._replace(dim=(width, height), square=width * height, bpp=32)
    start, width, double_height, _, depth, *_, colours = struct.unpack_from(
        "<IiiHH5I", data[entry.offset : entry.offset + 36].ljust(36, b"\0")
    )
    height = abs(double_height) // 2
    palette = 4 * (colours or 2**depth) if depth <= 8 else 0
    rows = 4 * ((width * depth + 31) // 32 + (width + 31) // 32) * height
    return entry._replace(dim=(width, height), square=width * height, bpp=depth, size=start + palette + rows)


def _decode_frame(icon: IcoImagePlugin.IcoFile, header: IcoImagePlugin.IconHeader) -> Image.Image:
    icon.entry = [header, header._replace(bpp=24)]
    frame = icon.frame(0).convert("RGBA")
    if header.bpp == 32 and not frame.getbbox():
        # Old 32-bit frames leave alpha at zero and rely on the one-bit mask, which Pillow reads only at other depths.
        return icon.frame(1).convert("RGBA")
    return frame
