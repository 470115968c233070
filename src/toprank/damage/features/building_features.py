"""What the passes over the imagery leave behind, and how it is opened again."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.features.encoding import NONE, WINDOW
from toprank.damage.features.pixel_footprints import PixelFootprints
from toprank.damage.features.store import FeatureStore
from toprank.damage.imagery.grid import Box, group_by_square
from toprank.damage.imagery.reader import RasterReader
from toprank.damage.imagery.scene import Scene
from toprank.damage.imagery.stored_scene import open_scene, save_scene
from toprank.damage.preprocessing.image_windows import SURROUNDINGS, ImageWindow, read_window
from toprank.damage.sources.files import without_secrets
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.io.files import staged

_LAYOUT_VERSION = 1
"""Of the files that `save` writes."""


@dataclass(frozen=True)
class Overview:
    jpeg: bytes
    box: Box
    """The grid pixels that it covers."""


@dataclass(frozen=True)
class BuildingFeatures:
    """Arrays and tables have one row a building, in the order of the input."""

    folder: Path
    scene: Scene
    buildings: pd.DataFrame
    """id, longitude, latitude, status, the `pre` and `post` acquisitions used (or -1), and the `slot` in the store."""
    footprints: PixelFootprints
    moments: NDArray[np.float32]
    overview: Overview
    analysed_area: shapely.Geometry
    """In the metres of the grid."""
    footprint_shift: tuple[float, float]
    """Metres east and north from the footprints as given to where they were looked for."""
    notes: list[str]
    uncovered: shapely.Geometry = field(default_factory=shapely.MultiPolygon)
    """Built-up ground that no footprint covers, in the metres of the grid."""
    alarms: list[str] = field(default_factory=list)
    """What is wrong with the inputs, which a reader must see before the list."""

    @property
    def store(self) -> FeatureStore:
        return FeatureStore(self.folder / "features.bin")

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """Whether the post image shows the building."""
        return np.asarray(self.buildings["post"] != NONE)

    @cached_property
    def paired(self) -> NDArray[np.bool_]:
        """Whether both dates do."""
        return np.asarray(self.seen & (self.buildings["pre"] != NONE))

    def views(
        self, rows: Sequence[int], boxes: Sequence[Box], keep_highlights: bool = False
    ) -> Iterator[tuple[int, ImageWindow | None, ImageWindow | None]]:
        """The aligned pre and post pixels in a box for each of these buildings, or None for a date that has none.

        They come in the order that is quickest to read, each with its position in `rows`.
        """
        chosen = self.buildings[["pre", "post"]].iloc[list(rows)].to_numpy()
        for window, members in group_by_square(self.footprints.centres[list(rows)], WINDOW):
            scene = self.scene.within(window.grown(SURROUNDINGS))
            with RasterReader(scene.grid) as reader:
                for member in members.tolist():
                    pre, post = (
                        None
                        if index == NONE
                        else read_window(reader, scene.acquisitions[index], boxes[member], scene.grey, keep_highlights)
                        for index in chosen[member]
                    )
                    yield member, pre, post

    def save(self) -> None:
        centres, sizes = self.footprints.centres, self.footprints.sizes
        table = self.buildings.assign(
            row=centres[:, 0], column=centres[:, 1], size=sizes, shape=shapely.to_wkb(self.footprints.shapes)
        )
        facts = {
            "version": _LAYOUT_VERSION,
            "overview": self.overview.box,
            "analysed_area": self.analysed_area.wkb_hex,
            "footprint_shift": self.footprint_shift,
            "notes": list(map(without_secrets, self.notes)),
        }
        with staged(self.folder) as scratch:
            table.to_feather(scratch / "buildings.arrow")
            np.save(scratch / "moments.npy", self.moments)
            (scratch / "overview.jpg").write_bytes(self.overview.jpeg)
            save_scene(self.scene, self.folder, scratch)
            (scratch / "facts.json").write_text(json.dumps(facts))

    @classmethod
    def open(cls, run: str | Path) -> "BuildingFeatures":
        """The analysis behind the results that are now in a RUN folder."""
        workspace = Workspace(run)
        advice = f"Run `toprank damage rank` into {run} first."
        try:
            folder = workspace.cache / Path(json.loads((workspace.folder / "summary.json").read_bytes())["cache"]).name
            facts = json.loads((folder / "facts.json").read_bytes())
            if facts["version"] != _LAYOUT_VERSION:
                raise InputError(f"The features in {run} are from another version of toprank. {advice}")
            table = pd.read_feather(folder / "buildings.arrow")
            footprints = PixelFootprints(
                shapely.from_wkb(table.pop("shape")),
                np.c_[table.pop("row"), table.pop("column")],
                table.pop("size").to_numpy(),
            )
            return cls(
                folder,
                open_scene(folder),
                table,
                footprints,
                np.load(folder / "moments.npy"),
                Overview((folder / "overview.jpg").read_bytes(), Box(*facts["overview"])),
                shapely.from_wkb(facts["analysed_area"]),
                tuple(facts["footprint_shift"]),
                facts["notes"],
            )
        except (OSError, KeyError, json.JSONDecodeError) as error:
            raise InputError(f"{run} holds no finished ranking with its features. {advice}") from error
