"""Web map tiles, in `z/x/y` folders or behind a `{z}/{x}/{y}` URL, which GDAL then reads as one raster."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
from numpy.typing import NDArray

from toprank.damage.sources import web
from toprank.damage.sources.addresses import digest, file_name, unsigned, without_secrets
from toprank.errors import InputError
from toprank.io.files import write_bytes
from toprank.progress import Progress

HALF_WORLD_METRES = 20037508.342789244
_TILE_PATH = re.compile(r"(.*)[/\\]([12]?\d)[/\\](\d+)[/\\](\d+)(\.(?:png|jpe?g|webp))", re.IGNORECASE)
_LAYER = re.compile(r"(.*)[/\\](\d+)[/\\]\{x\}[/\\]\{(-?)y\}(\.\w+)")
_IMAGE_MARKS = (b"\x89PNG", b"\xff\xd8", b"RIFF")
_SHARP_ENOUGH_METRES = 0.5
_MAX_TILES = 50_000
_SURROUNDINGS_METRES = 50
_USUAL_TILE_BYTES = 30_000


@dataclass(frozen=True)
class TileLayer:
    """One zoom level of a folder of tiles."""

    folder: Path
    zoom: int
    suffix: str
    rows_run_north: bool
    """As in TMS, which gdal2tiles writes by default."""

    @classmethod
    def at(cls, path: str) -> "TileLayer | None":
        found = _LAYER.fullmatch(path)
        return cls(Path(found[1]), int(found[2]), found[4], bool(found[3])) if found else None

    @property
    def path(self) -> str:
        return str(self.folder / str(self.zoom) / "{x}" / f"{{{'-' * self.rows_run_north}y}}{self.suffix}")

    def files(self) -> list[Path]:
        found = (self.folder / str(self.zoom)).glob(f"*/*{self.suffix}")
        return sorted(file for file in found if _TILE_PATH.fullmatch(str(file)))

    def bounds(self) -> tuple[float, float, float, float]:
        """Of the tiles that exist, in Web Mercator."""
        x, y = np.array([(int(file.parent.name), int(file.stem)) for file in self.files()]).T
        up = y if self.rows_run_north else 2**self.zoom - 1 - y
        edges = np.array([x.min(), up.min(), x.max() + 1, up.max() + 1]) / 2**self.zoom
        west, south, east, north = ((2 * edges - 1) * HALF_WORLD_METRES).tolist()
        return west, south, east, north

    def for_gdal(self) -> str:
        """A description for GDAL's WMS driver, which takes a missing tile as transparent."""
        half, size = HALF_WORLD_METRES, _tile_size(self.folder / str(self.zoom), self.suffix)
        url = f"{escape(self.folder.as_uri())}/${{z}}/${{x}}/${{y}}{self.suffix}"
        return f"""<GDAL_WMS>
            <Service name="TMS"><ServerUrl>{url}</ServerUrl></Service>
            <DataWindow>
                <UpperLeftX>{-half}</UpperLeftX><UpperLeftY>{half}</UpperLeftY>
                <LowerRightX>{half}</LowerRightX><LowerRightY>{-half}</LowerRightY>
                <TileLevel>{self.zoom}</TileLevel><TileCountX>1</TileCountX><TileCountY>1</TileCountY>
                <YOrigin>{"bottom" if self.rows_run_north else "top"}</YOrigin>
            </DataWindow>
            <Projection>EPSG:3857</Projection><BandsCount>4</BandsCount><OverviewCount>0</OverviewCount>
            <BlockSizeX>{size}</BlockSizeX><BlockSizeY>{size}</BlockSizeY>
            <ZeroBlockHttpCodes>404</ZeroBlockHttpCodes><MaxConnections>64</MaxConnections>
        </GDAL_WMS>"""


def _tile_size(level: Path, suffix: str) -> int:
    from PIL import Image

    for file in level.glob(f"*/*{suffix}"):
        with suppress(OSError), Image.open(file) as tile:
            return tile.width
    raise FileNotFoundError(f"{level} holds no tile that can be read")


def tile_layers(files: Iterable[Path]) -> tuple[list[TileLayer], list[Path]]:
    """One layer for each pyramid among these files, and the files that are not tiles."""
    pyramids: dict[tuple[Path, str], dict[int, int]] = defaultdict(dict)
    others = []
    for file in files:
        found = _TILE_PATH.fullmatch(str(file))
        # Pictures with world files may sit in numbered folders too.
        if found and max(int(found[3]), int(found[4])) < 2 ** int(found[2]) and not _has_sidecar(file):
            pyramids[Path(found[1]), found[5]][int(found[2])] = int(found[4])
        else:
            others.append(file)
    layers = []
    for (folder, suffix), rows in pyramids.items():
        is_tms = (folder / "tilemapresource.xml").exists()
        zoom = max(rows)
        latitude = math.atan(math.sinh(math.pi * (1 - 2 * rows[zoom] / 2**zoom)))
        zoom = min((level for level in rows if level >= _zoom_for(latitude)), default=zoom)
        layers.append(TileLayer(folder, zoom, suffix, is_tms))
    return layers, others


def _has_sidecar(file: Path) -> bool:
    world = f".{file.suffix[1]}{file.suffix[-1]}w"
    return file.with_suffix(world).exists() or file.with_suffix(".wld").exists()


def _zoom_for(latitude: float) -> int:
    """The coarsest level that is about as sharp as the ranking can use. The latitude is in radians."""
    return math.ceil(math.log2(2 * HALF_WORLD_METRES * math.cos(latitude) / 256 / _SHARP_ENOUGH_METRES) - 0.3)


def is_template(spec: object) -> bool:
    return bool(re.search(r"\{x\}", str(spec), re.IGNORECASE) and re.search(r"\{-?y\}", str(spec), re.IGNORECASE))


def download_tiles(
    template: str, boxes: NDArray[np.float64], folder_for: Callable[[str, str], Path], progress: Progress
) -> Path:
    """Fetch the tiles around these boxes of longitude and latitude into a `z/x/y` folder."""
    template = re.sub(r"\$?\{(-?[xyzs])\}", lambda name: f"{{{name[1].lower()}}}", template, flags=re.IGNORECASE)
    if "{z}" not in template:
        raise InputError(f"{without_secrets(template)} has no {{z}}. Write it as in .../{{z}}/{{x}}/{{y}}.png.")
    name = re.sub(r"[^\w-]", "_", file_name(without_secrets(template).partition("{z}")[0])) or "tiles"
    best = _zoom_for(math.radians(float(np.median(boxes[:, 1]))))
    for zoom in (best, best - 1, best + 1, best - 2, best - 3):
        tiles = _tiles_near(boxes, zoom)
        if len(tiles) > _MAX_TILES:
            raise InputError(
                f"That takes over {_MAX_TILES:,} tiles of {without_secrets(template)}. Give a smaller `area`."
            )
        folder = folder_for("tiles", digest(unsigned(template), zoom, tiles)) / name
        step = f"Fetching tiles of zoom {zoom}, about {len(tiles) * _USUAL_TILE_BYTES / 1e6:,.1f} MB"
        progress(step, 0, len(tiles))
        found = 0
        for done, exists in enumerate(
            web.in_parallel(partial(_save, template, folder, zoom), tiles, web.CONNECTIONS), 1
        ):
            found += exists
            progress(step, done, len(tiles))
        if found:
            return folder
    raise InputError(
        f"{without_secrets(template)} has no tiles at the buildings, at zoom {best - 3} to {best + 1}. Check the "
        "address and any key in it, and write {-y} for {y} if it is a TMS service."
    )


def _tiles_near(boxes: NDArray[np.float64], zoom: int) -> list[tuple[int, int]]:
    latitudes = np.radians(boxes[:, [3, 1]].clip(-85, 85))
    margin = _SURROUNDINGS_METRES / (2 * HALF_WORLD_METRES * np.cos(latitudes[:, :1])) * (-1, 1)
    x = (boxes[:, [0, 2]] + 180) / 360 + margin
    y = (1 - np.arcsinh(np.tan(latitudes)) / np.pi) / 2 + margin
    tiles: set[tuple[int, int]] = set()
    for west, east, north, south in np.unique(np.floor(np.c_[x, y] * 2**zoom).astype(int), axis=0).tolist():
        block = product(range(west, east + 1), range(north, south + 1))
        tiles.update((column % 2**zoom, row) for column, row in islice(block, _MAX_TILES + 1))
    return sorted(tiles)


def _save(template: str, folder: Path, zoom: int, tile: tuple[int, int]) -> bool:
    """Whether the server has this tile."""
    values = {"z": zoom, "x": tile[0], "y": tile[1], "-y": 2**zoom - 1 - tile[1], "s": "a"}
    url = re.sub(r"\{(-?y|[xzs])\}", lambda name: str(values[name[1]]), template)
    # GDAL goes by a tile's content, whatever its suffix.
    path = folder / str(zoom) / str(tile[0]) / f"{tile[1]}.png"
    try:
        content = web.fetch(url, _as_tile, max_age=12 * web.HOUR, key=unsigned(url), missing=b"").content
    except web.FetchError as error:
        # A bucket that may not be listed answers 403 for a tile that it lacks.
        if error.status != 403:
            raise
        return path.exists()
    if content and not (path.exists() and path.read_bytes() == content):
        write_bytes(path, content)
    return bool(content)


def _as_tile(content: bytes) -> bytes:
    if content and not content.startswith(_IMAGE_MARKS):
        raise web.Retry("the answer is not a picture")
    return content
