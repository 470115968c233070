"""The scene as a RUN keeps it, which finds its imagery again after both have moved."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from toprank.damage.imagery.scene import Scene
from toprank.damage.imagery.tile import Tile
from toprank.damage.sources.addresses import is_remote
from toprank.damage.sources.files import SUBDATASET
from toprank.damage.sources.web_tiles import TileLayer


def save_scene(scene: Scene, folder: Path, scratch: Path) -> None:
    """Write into `scratch`, whose files then move to `folder`, an entry of the RUN's cache."""
    relative = {}
    for acquisition in scene.acquisitions:
        for tile in (*acquisition.tiles, *acquisition.cloud_tiles):
            # On Windows, a file on another drive has no relative path.
            with suppress(ValueError):
                if not is_remote(file := _on_disk(tile.path)):
                    relative[file] = Path(os.path.relpath(file, folder)).as_posix()
    (scratch / "scene.json").write_text(scene.to_json())
    (scratch / "paths.json").write_text(json.dumps(relative))


def open_scene(folder: Path) -> Scene:
    scene = Scene.from_json((folder / "scene.json").read_text())
    relative = json.loads((folder / "paths.json").read_text())

    def found_again(tile: Tile) -> Tile:
        file = _on_disk(tile.path)
        if file not in relative or Path(file).exists():
            return tile
        moved = os.path.normpath(folder.absolute() / relative[file])
        return replace(tile, path=tile.path.replace(file, moved, 1)) if Path(moved).exists() else tile

    acquisitions = tuple(
        replace(each, tiles=tuple(map(found_again, each.tiles)), cloud_tiles=tuple(map(found_again, each.cloud_tiles)))
        for each in scene.acquisitions
    )
    return replace(scene, acquisitions=acquisitions)


def _on_disk(path: str) -> str:
    if layer := TileLayer.at(path):
        return str(layer.folder)
    return parts[2] if (parts := SUBDATASET.fullmatch(path)) else path
