"""Which building each label is about, by id or by place. A building is given as its row, and none as -1."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors.gathering import WGS84

Rows = NDArray[np.int64]

MAX_DISTANCE_METRES = 10
"""How far from its building a label may lie."""
_TIE_METRES = 1  # A label this nearly as close to a second building belongs to neither.
_NEIGHBOUR_METRES = 3  # A label this much farther off than the building's nearest is about an unmapped neighbour.
_NEIGHBOUR_IOU_RATIO = 0.4  # So is an outline that fits this much worse than the building's best.
_MIN_OVERLAP = 0.25  # Of the smaller shape.
_SAME_OUTLINE_IOU = 2 / 3  # Intersection over union.
_BLOCK_AREA = 1000  # Square metres; and `_BLOCK_RATIO` times the building, taken as `_POINT_AREA` for a bare point.
_BLOCK_RATIO = 5
_POINT_AREA = 500


def match_by_id(label_ids: pd.Series, building_ids: pd.Index) -> Rows:
    """Exact matches; then, where it leaves no doubt, ids as a spreadsheet rewrites them (7 or 7.0 for 007)."""
    rows: Rows = building_ids.get_indexer(label_ids)
    missing = rows < 0
    if missing.any():
        loose = pd.Series(np.arange(len(building_ids)), index=_loosened(building_ids))
        loose = loose[~loose.index.duplicated(keep=False)]
        rows[missing] = loose.reindex(_loosened(pd.Index(label_ids[missing])), fill_value=-1)
    return rows


def rounded_ids(label_ids: pd.Series, building_ids: pd.Index) -> NDArray[np.bool_]:
    """Which ids have lost digits to Excel, which keeps 15 and shows long numbers as 1.3631E+15."""
    shortened = label_ids.str.fullmatch(r"\d(?:[.,]\d+)?E\+\d\d", case=False)
    if shortened.any():
        shortened &= ~label_ids.isin(building_ids)
    long, zeroed = r"\d{16,}", r"\d{15}0+"
    is_long, is_zeroed = label_ids.str.fullmatch(long), label_ids.str.fullmatch(zeroed)
    # One long id with all its digits shows that the others' zeros are their own.
    if is_long.any() and is_long.equals(is_zeroed):
        exact = building_ids[building_ids.str.fullmatch(long) & ~building_ids.str.fullmatch(zeroed)]
        shortened |= is_long & (label_ids.str[:15].isin(exact.str[:15]) | ~label_ids.isin(building_ids))
    return np.asarray(shortened)


def match_by_place(
    labels: gpd.GeoSeries, buildings: gpd.GeoSeries, declared_blocks: NDArray[np.bool_]
) -> tuple[Rows, NDArray[np.bool_]]:
    """Each label's building, and which labels are blocks: outlines around more than one building's ground."""
    rows = np.full(len(labels), -1)
    label_shapes, shapes, pairs = _near_pairs(labels, buildings)
    outlined = shapely.get_dimensions(label_shapes) == 2
    by_overlap, blocks = _overlapping(label_shapes, shapes, pairs[outlined[pairs["label"]]], declared_blocks)
    # An outline that misses every building's outline is about a building that was not mapped.
    by_distance = ~outlined[pairs["label"]] | (shapely.get_dimensions(shapes[pairs["building"]]) == 0)
    by_distance &= ~blocks[pairs["label"]]
    for matched in (_nearest(label_shapes, shapes, pairs[by_distance]), by_overlap):
        rows[matched["label"]] = matched["building"]
    return rows, blocks


def lie_on(labels: gpd.GeoSeries, buildings: gpd.GeoSeries, rows: Rows) -> NDArray[np.bool_]:
    """Whether each label is on the building in its place in `rows`, or all but on it."""
    label_shapes, shapes, _ = _near_pairs(labels, buildings)
    return np.asarray((rows >= 0) & (shapely.distance(label_shapes, shapes[rows]) <= _TIE_METRES))


def _loosened(ids: pd.Index) -> pd.Index:
    return (
        ids.str.lower()
        .str.replace("\u0131", "i")
        .str.replace("\u0307", "")
        .str.replace(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", regex=True)
    )


def _near_pairs(
    labels: gpd.GeoSeries, buildings: gpd.GeoSeries
) -> tuple[NDArray[np.object_], NDArray[np.object_], pd.DataFrame]:
    """Both sets of shapes in metres, and each label and building within reach of one another."""
    known = buildings.dropna()
    centre = known.iloc[[len(known) // 2]].to_crs(WGS84).iloc[0].centroid
    metres = f"+proj=aeqd +lon_0={centre.x} +lat_0={centre.y} +datum=WGS84"
    label_shapes = _finite(labels.to_crs(metres))
    # Of a million buildings, only those near a label are worth projecting.
    boxes = shapely.box(*(shapely.bounds(label_shapes) + np.repeat([-2, 2], 2) * MAX_DISTANCE_METRES).T)
    around = _finite(gpd.GeoSeries(boxes, crs=metres).to_crs(buildings.crs))
    near = np.unique(shapely.STRtree(around).query(buildings.to_numpy())[0])
    shapes = np.full(len(buildings), None)
    shapes[near] = _finite(buildings.iloc[near].to_crs(metres))
    label, building = shapely.STRtree(shapes).query(label_shapes, predicate="dwithin", distance=MAX_DISTANCE_METRES)
    return label_shapes, shapes, pd.DataFrame({"label": label, "building": building})


def _finite(projected: gpd.GeoSeries) -> NDArray[np.object_]:
    shapes = np.where(np.isfinite(projected.bounds).all(axis=1), projected.to_numpy(), np.array(None))
    # Rounding in a projection can make a ring that just touched itself cross.
    crossed = ~shapely.is_valid(shapes)
    shapes[crossed] = shapely.make_valid(shapes[crossed], method="structure", keep_collapsed=False)
    return shapes


def _overlapping(
    label_shapes: NDArray[np.object_],
    shapes: NDArray[np.object_],
    pairs: pd.DataFrame,
    declared_blocks: NDArray[np.bool_],
) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    pairs = pairs[shapely.intersects(label_shapes[pairs["label"]], shapes[pairs["building"]])]
    outline, building = label_shapes[pairs["label"]], shapes[pairs["building"]]
    outline_area, building_area = shapely.area(outline), shapely.area(building)
    shared = shapely.area(shapely.intersection(outline, building))
    pairs = pairs.assign(
        iou=shared / (outline_area + building_area - shared),
        inside=shared >= building_area / 2,
        enough=shared >= _MIN_OVERLAP * np.minimum(outline_area, building_area),
        oversized=outline_area > np.maximum(_BLOCK_AREA, _BLOCK_RATIO * np.where(shared, building_area, _POINT_AREA)),
    )
    best = pairs[pairs["enough"]].sort_values("iou", ascending=False, kind="stable").drop_duplicates("label")
    blocks = declared_blocks | (np.bincount(pairs["label"][pairs["inside"]], minlength=len(label_shapes)) > 1)
    blocks[best["label"][best["oversized"]]] = True
    blocks[best["label"][best["iou"] >= _SAME_OUTLINE_IOU]] = False
    best = best[~blocks[best["label"]]]
    return best[best["iou"] >= _NEIGHBOUR_IOU_RATIO * best.groupby("building")["iou"].transform("max")], blocks


def _nearest(label_shapes: NDArray[np.object_], shapes: NDArray[np.object_], pairs: pd.DataFrame) -> pd.DataFrame:
    mark, building = shapely.centroid(label_shapes[pairs["label"]]), shapes[pairs["building"]]
    pairs = pairs.assign(gap=shapely.distance(mark, building), off=shapely.distance(mark, shapely.centroid(building)))
    # Where footprints overlap, a point in both goes to the one whose middle is nearer.
    pairs = pairs.sort_values(["label", "gap", "off"])
    lead = pairs.groupby("label")["gap"].shift(-1).fillna(np.inf) - pairs["gap"]
    clear = (lead >= np.minimum(_TIE_METRES, pairs["gap"])) & (pairs["gap"] <= MAX_DISTANCE_METRES)
    best = pairs[clear & ~pairs["label"].duplicated()]
    return best[best["gap"] <= best.groupby("building")["gap"].transform("min") + _NEIGHBOUR_METRES]
