"""A description of all the imagery of a run. It is plain data, so it can be hashed, stored and sent to workers."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.grid import Box, Grid
from toprank.damage.imagery.tile import Tile
from toprank.damage.sources.source import SHOWS_RUBBLE_METRES

Role = Literal["pre", "post"]


@dataclass(frozen=True)
class Acquisition:
    """Tiles that were taken together, and so share their light and their position error."""

    role: Role
    name: str
    date: str | None
    pixel_size: float
    tiles: tuple[Tile, ...]
    date_is_certain: bool = True
    cloud_tiles: tuple[Tile, ...] = ()
    cloud_areas: tuple[str, ...] = ()
    """WKT, in the metres of the grid."""
    find_cloud: bool = True
    grey: bool = False
    """Whether it is panchromatic. The image that it is compared with is then read as grey too."""
    priority: int = 0
    """Of the acquisitions of one date that show a building clearly, one with the lowest value is used."""
    gain: tuple[float, ...] = (1.0, 1.0, 1.0)
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)
    """`value * gain + offset` is the brightness that the encoder sees."""
    texture: float = 0.0
    """The usual texture around buildings, against which cloud is flat."""
    shifts: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 4)))
    """Rows of (row, column, down, right): what belongs at this pixel is found that much further on."""
    unmatched: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 2)))
    """The (row, column) middles of the patches in which a pre image does not show the post image's ground."""

    @cached_property
    def tile_bounds(self) -> NDArray[np.float64]:
        return np.array([tile.bounds for tile in self.tiles]).reshape(-1, 4)


@dataclass(frozen=True)
class Scene:
    grid: Grid
    acquisitions: tuple[Acquisition, ...]
    unopened: tuple[Role, ...] = ()
    """The dates with a tile that could not be opened, and whose extent is therefore unknown."""

    def preferred(self, role: Role) -> list[int]:
        """The acquisitions of one date, best first.

        After the event that is the newest, since an aftershock brings more down. Before it, it is the sharpest.
        """

        def quality(index: int) -> tuple[object, ...]:
            acquisition = self.acquisitions[index]
            octave = np.log2(acquisition.pixel_size)
            # Haze lifts the value of black, which the offset has to take away again.
            haze = max(-float(np.mean(acquisition.offset)), 0)
            clarity, date = (-round(octave), not acquisition.grey, -round(haze / 40)), acquisition.date or ""
            if role == "pre":
                return -acquisition.priority, clarity, date
            return -acquisition.priority, acquisition.pixel_size <= SHOWS_RUBBLE_METRES, date, clarity

        members = [index for index, acquisition in enumerate(self.acquisitions) if acquisition.role == role]
        return sorted(members, key=quality, reverse=True)

    def within(self, box: Box) -> "Scene":
        """Only what bears on this box. Acquisitions keep their positions."""
        west, south, east, north = self.grid.bounds(box)

        def part(acquisition: Acquisition) -> Acquisition:
            bounds, shifts, unmatched = acquisition.tile_bounds.T, acquisition.shifts, acquisition.unmatched
            touching = (bounds[0] < east) & (bounds[2] > west) & (bounds[1] < north) & (bounds[3] > south)
            tiles = tuple(acquisition.tiles[index] for index in np.flatnonzero(touching))
            return replace(
                acquisition,
                tiles=tiles,
                shifts=shifts[box.holds(shifts[:, :2])],
                unmatched=unmatched[box.holds(unmatched)],
            )

        return replace(self, acquisitions=tuple(map(part, self.acquisitions)))

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=np.ndarray.tolist)

    @classmethod
    def from_json(cls, text: str) -> "Scene":
        def acquisition(fields: dict[str, Any]) -> Acquisition:
            tiles = {name: tuple(Tile(**tile) for tile in fields[name]) for name in ("tiles", "cloud_tiles")}
            fields.update(
                tiles, shifts=np.reshape(fields["shifts"], (-1, 4)), unmatched=np.reshape(fields["unmatched"], (-1, 2))
            )
            return Acquisition(**fields)

        fields = json.loads(text)
        acquisitions = tuple(map(acquisition, fields["acquisitions"]))
        return cls(**fields | {"grid": Grid(**fields["grid"]), "acquisitions": acquisitions})
