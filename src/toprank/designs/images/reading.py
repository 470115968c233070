"""Bytes to a picture, whatever the file is called."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from toprank.designs.images.raster import MAX_BYTES, UnreadableImage, decode_raster
from toprank.designs.images.svg import render_svg


@dataclass(frozen=True)
class Decoded:
    picture: Image.Image
    """RGBA."""
    extension: str
    """Of the format that the content turned out to have."""


def read_image(path: Path) -> Decoded:
    try:
        if not path.is_file():
            raise UnreadableImage("a folder, not a file" if path.is_dir() else "file not found")
        with path.open("rb") as file:
            return decode_image(file.read(min(path.stat().st_size, MAX_BYTES) + 1))
    except OSError as error:
        raise UnreadableImage(f"cannot be opened: {error.strerror}") from error


def decode_image(data: bytes) -> Decoded:
    if len(data) > MAX_BYTES:
        raise UnreadableImage(f"too large: over {MAX_BYTES // 10**6} MB")
    markup = data.removeprefix(codecs.BOM_UTF8).lstrip()
    if not markup:
        raise UnreadableImage("empty file")
    if markup[:20].lower().startswith((b"<!doctype html", b"<html", b"<head", b"<body", b"<script")):
        raise UnreadableImage("not an image: an HTML page")
    if markup.startswith((b"<", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decoded = Decoded(render_svg(markup), "svg")
    else:
        decoded = Decoded(*decode_raster(data))
    if decoded.picture.size == (1, 1):
        raise UnreadableImage("a 1 x 1 placeholder")
    if not decoded.picture.getbbox():
        raise UnreadableImage("fully transparent")
    return decoded
