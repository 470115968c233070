"""Drawing an SVG that can reach no file or URL, and cannot hang the run."""

import base64
import io
import json
import re
import subprocess
import sys
from typing import Any
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import resvg_py
from PIL import Image, ImageColor

from toprank.designs.images.raster import UnreadableImage, decode_raster

_SIDE = 256
_MAX_BYTES = 5_000_000
_MAX_DEPTH = 100
_MAX_SECONDS = 5
_NAMESPACE = "{http://www.w3.org/2000/svg}"
_BACKGROUND = re.compile(r"(?:^|[;{\s])background(?:-color)?\s*:\s*([^;}!]+)")
_ROOT_RULE = re.compile(r"(?:^|\})\s*(?:svg|:root)\s*(\{[^}]*)")
# With these a small file can ask for any amount of work, so it is drawn in a process that can be stopped.
_COSTLY_TAGS = {"use", "filter", "pattern", "marker", "mask", "clipPath"}
_MAX_IN_PROCESS_BYTES = 100_000
_DRAW = "import json, sys, resvg_py; sys.stdout.buffer.write(resvg_py.svg_to_bytes(**json.load(sys.stdin)))"


def render_svg(data: bytes) -> Image.Image:
    root = _parse(data)
    _cut_links(root)
    tags = {_local(element.tag) for element in root.iter()}
    source = ElementTree.tostring(root, encoding="unicode")
    options = {
        "svg_string": source,
        "width": _SIDE,
        "height": _SIDE,
        "dpi": 96,
        "skip_system_fonts": "text" not in tags,
    }
    drawn = _draw(options, in_subprocess=bool(tags & _COSTLY_TAGS) or len(source) > _MAX_IN_PROCESS_BYTES)
    picture, _ = decode_raster(drawn)
    return Image.alpha_composite(Image.new("RGBA", picture.size, _background(root)), picture)


def data_uri_bytes(uri: str) -> bytes:
    """The content of a `data:` URI. Raises ValueError if it is malformed."""
    kind, content = uri.split(",", 1)
    raw = unquote_to_bytes(content)
    return base64.b64decode(raw + b"==") if kind.strip().lower().endswith(";base64") else raw


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _parse(data: bytes) -> ElementTree.Element:
    if len(data) > _MAX_BYTES:
        raise UnreadableImage(f"too large: an SVG over {_MAX_BYTES // 10**6} MB")
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UnreadableImage(f"damaged SVG: {error}") from error
    if _local(root.tag) != "svg":
        raise UnreadableImage("not an image: an XML document")
    level = [root]
    for _ in range(_MAX_DEPTH):
        for element in level:
            if not element.tag.startswith("{"):
                element.tag = _NAMESPACE + element.tag
        level = [child for element in level for child in element]
    if level:
        raise UnreadableImage(f"too large: an SVG nested over {_MAX_DEPTH} deep")
    return root


def _cut_links(root: ElementTree.Element) -> None:
    """Keep only links within the drawing, and embedded pictures that pass our own limits."""
    anchors = {f"#{element.get('id')}" for element in root.iter() if re.fullmatch(r"[^/\\]+", element.get("id", ""))}
    for element in root.iter():
        for name in [name for name in element.attrib if _local(name) == "href"]:
            target = element.attrib.pop(name).strip()
            if target.startswith("data:"):
                element.set(name, _embedded(target))
            elif target in anchors and _local(element.tag) != "image":
                element.set(name, target)


def _embedded(uri: str) -> str:
    try:
        picture, _ = decode_raster(data_uri_bytes(uri))
    except ValueError as error:
        raise UnreadableImage(f"the picture inside the SVG cannot be used ({error})") from error
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(encoded.getvalue()).decode()


def _draw(options: dict[str, Any], *, in_subprocess: bool) -> bytes:
    try:
        if not in_subprocess:
            return bytes(resvg_py.svg_to_bytes(**options))
        command = [sys.executable, "-P", "-c", _DRAW]
        request = json.dumps(options).encode()
        return subprocess.run(command, input=request, capture_output=True, check=True, timeout=_MAX_SECONDS).stdout
    except subprocess.TimeoutExpired as error:
        raise UnreadableImage(f"too large: an SVG that takes over {_MAX_SECONDS} s to draw") from error
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in resvg is no Exception, and has no class that can be imported.
        raise UnreadableImage("damaged SVG: it cannot be drawn") from error


def _background(root: ElementTree.Element) -> tuple[int, ...]:
    """The root's CSS background, which browsers paint and resvg does not."""
    sheets = "".join(element.text or "" for element in root.iter(_NAMESPACE + "style"))
    for colour in reversed(_BACKGROUND.findall(";".join([*_ROOT_RULE.findall(sheets), root.get("style", "")]))):
        try:
            return ImageColor.getrgb(colour.strip())
        except ValueError:
            continue
    return (0, 0, 0, 0)
