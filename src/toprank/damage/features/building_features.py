"""What the passes over the imagery leave behind, and how it is opened again."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Mask
from toprank.damage.features.encoding import NONE
from toprank.damage.features.overview import Overview
from toprank.damage.features.parts import Parts
from toprank.damage.features.pixel_footprints import PixelFootprints
from toprank.damage.features.pooling import FeatureLayout, Floats
from toprank.damage.features.store import FeatureStore
from toprank.damage.imagery.grid import Box, group_by_square
from toprank.damage.imagery.reader import RasterReader
from toprank.damage.imagery.scene import Scene
from toprank.damage.imagery.stored_scene import open_scene, save_scene
from toprank.damage.preprocessing.image_windows import SURROUNDINGS, ImageWindow, read_window
from toprank.damage.sources.addresses import without_secrets
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.io.files import staged

STORE_FILE = "features.bin"
_READ_TOGETHER = 1024
_PIXELS_A_READ_COSTS = 60_000
_LAYOUT_VERSION = 2
"""Of the files that `save` writes."""


@dataclass(frozen=True)
class BuildingFeatures:
    folder: Path
    scene: Scene
    buildings: pd.DataFrame
    """For each row of the input: id, longitude, latitude, status, and the `pre` and `post` acquisitions used, or -1.
    Cells also have their `DENSITY`."""
    footprints: PixelFootprints
    parts: Parts
    """Those that lie in the imagery, in the order of the store."""
    observations: NDArray[np.void]
    """One `OBSERVATION` for each part."""
    layout: FeatureLayout
    exemplars: dict[str, Floats]
    """What `encode_exemplars` found."""
    overview: Overview
    analysed_area: shapely.Geometry
    """In the metres of the grid."""
    uncovered: shapely.Geometry
    """Built-up ground that no footprint covers, in the metres of the grid."""
    footprint_shift: tuple[float, float]
    """Metres east and north from the footprints as given to where they were looked for."""
    notes: list[str]
    alarms: list[str]
    """What is wrong with the inputs, which a reader must see before the list."""

    @cached_property
    def seen(self) -> Mask:
        """Whether the post image shows the building."""
        return np.asarray(self.buildings["post"] != NONE)

    @cached_property
    def paired(self) -> Mask:
        """Whether both dates do."""
        return np.asarray(self.seen & (self.buildings["pre"] != NONE))

    @property
    def seen_parts(self) -> Mask:
        return np.asarray(self.observations["post"] != NONE)

    @property
    def paired_parts(self) -> Mask:
        return np.asarray(self.seen_parts & (self.observations["pre"] != NONE))

    def read(self, parts: NDArray[np.intp]) -> Floats:
        """The features of the parts at these positions."""
        values = FeatureStore(self.folder / STORE_FILE, self.layout.width).read(parts).astype(np.float32)
        values[self.observations["is_grey"][parts]] += self.exemplars["grey_offset"]
        return values

    def views(
        self, rows: Sequence[int], boxes: Sequence[Box], keep_highlights: bool = False
    ) -> Iterator[tuple[int, ImageWindow | None, ImageWindow | None]]:
        """The co-registered pre and post pixels in a box for each of these buildings, or None for a date with none.

        They come in the order that is quickest to read, each with its position in `rows`.
        """
        chosen, edges = self.buildings[["pre", "post"]].to_numpy()[list(rows)], np.reshape(boxes, (-1, 4))
        middles = (edges[:, :2] + edges[:, 2:]) / 2
        with RasterReader(self.scene.grid) as reader:
            for window, nearby in group_by_square(middles, _READ_TOGETHER):
                scene = self.scene.within(window.grown(SURROUNDINGS))
                for pair in np.unique(chosen[nearby], axis=0):
                    for members in _worth_one_read(edges, nearby[(chosen[nearby] == pair).all(axis=1)]):
                        whole = Box(*edges[members, :2].min(axis=0).tolist(), *edges[members, 2:].max(axis=0).tolist())
                        pre, post = (
                            None
                            if index == NONE
                            else read_window(reader, scene.acquisitions[index], whole, keep_highlights)
                            for index in pair
                        )
                        for member in members.tolist():
                            part = boxes[member].inside(whole)
                            yield member, pre and pre[part], post and post[part]

    def save(self) -> None:
        centres, sizes = self.footprints.centres, self.footprints.sizes
        table = self.buildings.assign(
            row=centres[:, 0], column=centres[:, 1], size=sizes, shape=shapely.to_wkb(self.footprints.shapes)
        )
        facts = {
            "version": _LAYOUT_VERSION,
            "stages": self.layout.stages,
            "overview": self.overview.box,
            "analysed_area": self.analysed_area.wkb_hex,
            "uncovered": self.uncovered.wkb_hex,
            "footprint_shift": self.footprint_shift,
            "notes": list(map(without_secrets, self.notes)),
            "alarms": list(map(without_secrets, self.alarms)),
        }
        with staged(self.folder) as scratch:
            table.to_feather(scratch / "buildings.arrow")
            np.savez(scratch / "parts.npz", observations=self.observations, **vars(self.parts))
            np.savez(scratch / "exemplars.npz", allow_pickle=False, **self.exemplars)
            (scratch / "overview.jpg").write_bytes(self.overview.jpeg)
            save_scene(self.scene, self.folder, scratch)
            (scratch / "facts.json").write_text(json.dumps(facts))

    @classmethod
    def open(cls, run: str | Path) -> "BuildingFeatures":
        """The features behind the results that are now in a RUN folder."""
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
            with np.load(folder / "parts.npz") as parts, np.load(folder / "exemplars.npz") as exemplars:
                return cls(
                    folder,
                    open_scene(folder),
                    table,
                    footprints,
                    Parts(parts["building"], parts["centres"], parts["sizes"]),
                    parts["observations"],
                    FeatureLayout(facts["stages"]),
                    dict(exemplars),
                    Overview((folder / "overview.jpg").read_bytes(), Box(*facts["overview"])),
                    shapely.from_wkb(facts["analysed_area"]),
                    shapely.from_wkb(facts["uncovered"]),
                    tuple(facts["footprint_shift"]),
                    facts["notes"],
                    facts["alarms"],
                )
        except (OSError, KeyError, json.JSONDecodeError) as error:
            raise InputError(f"{run} holds no finished ranking with its features. {advice}") from error


def _worth_one_read(edges: NDArray[np.intp], members: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """All these boxes together, unless the ground between them costs more than a read of each."""
    own = edges[members]
    together = np.prod(own[:, 2:].max(axis=0) - own[:, :2].min(axis=0))
    apart = (np.prod(own[:, 2:] - own[:, :2], axis=1) + _PIXELS_A_READ_COSTS).sum()
    return [members] if together <= apart else list(members[:, None])
