"""Which bands of a file are red, green and blue, and whether its mask can be trusted."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from toprank.errors import InputError

_COLOURS = ("red", "green", "blue")
_ASSUMED = "does not name its three bands. They were read as red, green and blue; --bands gives another order."
_OVERRULED = "was read in the order given, not the one that it states. --pre-bands and --post-bands set one date alone."


class UnknownBands(InputError):
    pass


def choose_bands(
    dataset: DatasetReader, given: str | None, stac_names: Sequence[str]
) -> tuple[tuple[int, ...], str | None]:
    """The band numbers to read, and the end of a sentence for the user if their order is in doubt."""
    sources = (dataset.descriptions, stac_names, [colour.name for colour in dataset.colorinterp])
    stated = next((bands for names in sources if (bands := _named(names)) and max(bands) <= dataset.count), None)
    data = [index for index, colour in enumerate(dataset.colorinterp, 1) if colour != ColorInterp.alpha]
    stated = stated or ((data[0],) if len(data) == 1 else None)
    # An order with more names than the file has bands describes the other date.
    if given is not None and not (stated and len(_parts(given)) > dataset.count):
        bands = _parse(given, dataset)
        overruled = dataset.count == 3 and stated not in (None, bands)
        return bands, _OVERRULED if overruled else None
    if stated:
        return stated, None
    if dataset.count == 3:
        return (1, 2, 3), _ASSUMED
    raise UnknownBands(
        f"{dataset.name} has {dataset.count} bands and does not say which are red, green and blue. Give the order with "
        "`bands` (or `pre_bands`, `post_bands`): B,G,R,NIR for Planet, R,G,B,NIR for SPOT or Pléiades."
    )


def has_mask(dataset: DatasetReader, bands: Sequence[int]) -> bool:
    """Whether GDAL's mask holds anything but alpha, which is read apart."""
    flags = set(dataset.mask_flag_enums[bands[0] - 1])
    # Deep shadow is zero too, so for that nodata value only whole areas of it are taken as missing.
    return not flags & {MaskFlags.all_valid, MaskFlags.alpha} and not (
        MaskFlags.nodata in flags and dataset.nodata == 0
    )


def alpha_band(dataset: DatasetReader) -> int | None:
    tagged = (index for index, colour in enumerate(dataset.colorinterp, 1) if colour == ColorInterp.alpha)
    return next((band for band in tagged if _is_transparency(dataset, band)), None)


def sample(dataset: DatasetReader, band: int) -> NDArray[Any]:
    """A few small windows, which are quick to read from a file of any size."""
    corners = ((0, 0), (0.2, 0.7), (0.5, 0.5), (0.7, 0.2), (0.8, 0.8))
    windows = (Window(int(x * dataset.width), int(y * dataset.height), 128, 128) for x, y in corners)
    return np.concatenate([dataset.read(band, window=window).ravel() for window in windows])


def _is_transparency(dataset: DatasetReader, band: int) -> bool:
    """Real alpha is mostly clear or opaque. Near infrared that is tagged as alpha takes every value."""
    values = sample(dataset, band)
    values = values[values > 0]
    return not len(values) or bool(np.mean(values == values.max()) > 0.5)


def _named(names: Sequence[str | None]) -> tuple[int, ...] | None:
    words = [re.findall(r"[a-z]+", (name or "").lower()) for name in names]
    plain = [[word for word in name if word not in ("band", "nm")] for name in words]
    # "B4 Red" is red, while "Red edge" and "Coastal blue" are not.
    plain = [name[1:] if len(name) == 2 and name[0] == "b" else name for name in plain]
    found = [[index for index, name in enumerate(plain, 1) if name in ([colour], [colour[0]])] for colour in _COLOURS]
    return tuple(matches[0] for matches in found) if all(len(matches) == 1 for matches in found) else None


def _parts(given: str) -> list[str]:
    parts = re.split(r"[\s,;]+", given.strip().lower())
    return re.findall("nir|.", parts[0]) if len(parts) == 1 and parts[0].isalpha() else parts


def _parse(given: str, dataset: DatasetReader) -> tuple[int, ...]:
    parts = _parts(given)
    bands = tuple(map(int, parts)) if all(part.isdecimal() for part in parts) else _named(parts) or ()
    if len(bands) not in (1, 3) or len(parts) > dataset.count or not all(1 <= band <= dataset.count for band in bands):
        raise InputError(
            f"The bands {given!r} do not fit {dataset.name}, which has {dataset.count}. Give the numbers of red, green "
            f"and blue, such as 3,2,1, or the names in order, such as B,G,R,NIR. If the dates differ, use `pre_bands` "
            f"and `post_bands`."
        )
    return bands
