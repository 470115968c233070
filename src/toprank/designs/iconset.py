"""The icons of one analysis, read into memory."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from toprank.designs.duplicates import duplicate_groups, fingerprints, is_one_colour
from toprank.designs.images import SIDE, UnreadableImage, in_batches, make_icon, read_image
from toprank.designs.sources import Entry
from toprank.designs.traits import TRAITS, measure_traits
from toprank.errors import InputError
from toprank.progress import Progress


@dataclass(frozen=True)
class IconSet:
    entries: list[Entry]
    skipped: list[Entry]
    pixels: NDArray[np.uint8]
    """(icons, SIDE, SIDE, 3)."""
    traits: NDArray[np.bool_]
    """(icons, TRAITS)."""
    fingerprints: NDArray[np.uint8]
    groups: NDArray[np.intp]
    """Duplicates and near-duplicates share a number."""
    classes: list[str]
    labels: NDArray[np.intp]
    """Positions in `classes`."""
    photographs: list[tuple[Entry, NDArray[np.uint8]]] = field(default_factory=list)
    """Those of `skipped` that were left out as photographs, with their pixels."""

    @property
    def duplicates(self) -> int:
        """How many icons share their design with another."""
        return int((np.bincount(self.groups)[self.groups] > 1).sum())

    @property
    def one_colour(self) -> int:
        return sum(map(is_one_colour, self.fingerprints))

    def without_duplicates(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """The first of `rows` for each design, in their order."""
        return rows[np.sort(np.unique(self.groups[rows], return_index=True)[1])]

    def without_photographs(self, found: NDArray[np.bool_]) -> "IconSet":
        kept = np.flatnonzero(~found)
        photographs = [
            (replace(self.entries[row], problem="a photograph, not a logo"), self.pixels[row].copy())
            for row in np.flatnonzero(found)
        ]
        labels, positions = np.unique(self.labels[kept], return_inverse=True)
        return IconSet(
            entries=[self.entries[row] for row in kept],
            skipped=sorted([*self.skipped, *(entry for entry, _ in photographs)], key=lambda entry: entry.row or 0),
            pixels=self.pixels[kept],
            traits=self.traits[kept],
            fingerprints=self.fingerprints[kept],
            groups=np.unique(self.groups[kept], return_inverse=True)[1],
            classes=[self.classes[label] for label in labels],
            labels=positions,
            photographs=photographs,
        )


def load_icons(entries: list[Entry], progress: Progress) -> IconSet:
    wanted = [entry for entry in entries if not entry.problem]
    pixels = np.empty((len(wanted), SIDE, SIDE, 3), np.uint8)
    traits = np.empty((len(wanted), len(TRAITS)), bool)

    def read(rows: slice) -> list[Entry]:
        batch = wanted[rows]
        for offset, entry in enumerate(batch):
            try:
                icon = make_icon(read_image(entry.path).picture)
            except UnreadableImage as error:
                batch[offset] = replace(entry, problem=str(error))
            else:
                pixels[rows.start + offset], traits[rows.start + offset] = icon.pixels, measure_traits(icon)
        return batch

    tried = [entry for batch in in_batches(read, len(wanted), "Reading images", progress) for entry in batch]
    readable = np.array([not entry.problem for entry in tried], bool)
    kept = [entry for entry in tried if not entry.problem]
    skipped = sorted((entry for entry in [*entries, *tried] if entry.problem), key=lambda entry: entry.row or 0)
    if not kept:
        example = f" For example {skipped[0].path}: {skipped[0].problem}." if skipped else ""
        raise InputError(
            f"No image could be used.{example} Each needs a class, and a path that is absolute or relative to "
            "the table."
        )
    if not readable.all():
        pixels, traits = pixels[readable], traits[readable]
    classes, labels = np.unique([entry.label for entry in kept], return_inverse=True)
    prints = fingerprints(pixels)
    return IconSet(kept, skipped, pixels, traits, prints, duplicate_groups(prints), classes.tolist(), labels)
