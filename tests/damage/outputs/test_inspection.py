import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab

from toprank.damage.features.pixel_footprints import PixelFootprints
from toprank.damage.outputs.attributes import names_and_addresses
from toprank.damage.outputs.inspection import MAX_IN_GROUP, Inspection
from toprank.damage.outputs.map_classes import classify, legend
from toprank.damage.outputs.plus_codes import plus_codes
from toprank.damage.outputs.sheet_maps import sheet_frames


def house(x, y=0, side=20):
    return shapely.box(x, y, x + side, y + side)


def inspect(shapes, labels=(), visited=(), quiet=False, count=200):
    """The shapes take the first ranks, and scattered houses the rest."""
    shapes = np.array([*shapes, *(house(100 * x, 5000) for x in range(count - len(shapes)))])
    centres = shapely.get_coordinates(shapely.centroid(shapes))[:, ::-1]
    values, ranks = np.full(count, np.nan), np.arange(1.0, count + 1)
    values[list(labels)] = [labels[row] for row in labels]
    table = pd.DataFrame({"id": [f"b{row}" for row in range(count)], "rank": ranks, "label": values})
    footprints = PixelFootprints(shapes, centres, np.full(count, 20.0))
    was_visited = np.isin(np.arange(count), list(visited))
    return Inspection.of(
        table.assign(longitude=36, latitude=36), classify(ranks, values), was_visited, footprints, quiet
    )


def sites(inspection, group="to inspect"):
    return [sorted(inspection.members[row]) for row in inspection.group(group).index]


def test_overlapping_footprints_and_adjoining_collapses_are_one_visit():
    shapes = [house(0), house(2, 2), house(24), house(500), shapely.Point(505, 5), house(900), house(930)]
    assert sites(inspect(shapes))[:4] == [[0, 1, 2], [3, 4], [5], [6]]
    assert sites(inspect(shapes, quiet=True))[:3] == [[0, 1], [2], [3, 4]]
    assert inspect(shapes).visits.iloc[0][["footprints", "other_ids"]].tolist() == [3, "b1 | b2"]


def test_bare_points_on_one_ruin_are_one_visit():
    shapes = [shapely.Point(0, 0), shapely.Point(9, 0), shapely.Point(30, 0), house(46, -10), shapely.Point(200, 0)]
    assert sites(inspect(shapes))[:2] == [[0, 1, 2, 3], [4]]
    assert sites(inspect(shapes, quiet=True))[:2] == [[0], [1]]


def test_towns_far_apart_get_a_printed_map_each():
    town = np.random.default_rng(0).uniform(0, 3000, (20, 2))
    assert len(sheet_frames(town)) == 1
    towns = [town + offset for offset in ([0, 0], [50_000, 0], [50_000, 30_000])]
    frames = [shapely.box(*frame) for frame in sheet_frames(np.concatenate(towns))]
    assert [[frame.contains(shapely.MultiPoint(each)) for each in towns] for frame in frames] == np.eye(3).tolist()


def test_a_terrace_is_cut_into_sites_and_standing_houses_are_not_joined():
    found = sites(inspect([house(20 * x) for x in range(30)]))
    assert found[:3] == [list(range(8)), list(range(8, 16)), list(range(16, 20))]
    assert found[3:13] == [[row] for row in range(20, 30)]


def test_a_label_settles_a_twin_but_not_a_building_that_merely_lies_within():
    found = inspect([house(0), house(1, 1), house(500), house(490, -10, 80)], labels={1: 0, 3: 0})
    assert sites(found)[:2] == [[2], [4]]


def test_no_group_crowds_out_another():
    found = inspect([], labels=dict.fromkeys(range(3000), 1), visited=range(1500), count=6000)
    sizes = found.visits["group"].value_counts(sort=False).to_dict()
    assert list(sizes.items()) == list(MAX_IN_GROUP.items())[:3]
    assert [sites(found, group)[0] for group in sizes] == [[3000], [1500], [0]]


def test_plus_codes_are_those_of_the_reference_implementation():
    places = pd.DataFrame({"latitude": [47.36559, -33.856784, 0, None], "longitude": [8.524997, 151.215297, -180, 1]})
    assert plus_codes(places).fillna("").tolist() == ["8FVC9G8F+6XQ", "4RRH46V8+74M", "62G22222+222", ""]


@pytest.mark.parametrize(
    "columns",
    [
        {"name": "Okul", "address": "Lale Sk. 7"},
        {"Building Name": " Okul", "addr:street": "Lale Sk.", "addr:housenumber": 7.0},
        {"names": [{"primary": "x"}], "NAME": "Okul", "FULL_ADDRESS": "Lale Sk. 7", "filename": "x"},
    ],
)
def test_names_and_addresses_are_found_however_their_columns_are_spelled(columns):
    assert names_and_addresses(pd.DataFrame(columns, [0])).iloc[0].tolist() == ["Okul", "Lale Sk. 7"]


@pytest.mark.parametrize("quiet", [False, True])
@pytest.mark.parametrize(
    "vision",
    [
        # Machado, Oliveira and Fernandes (2009): protanopia, deuteranopia and tritanopia, in linear RGB.
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
)
def test_the_colour_blind_can_tell_the_classes_apart(vision, quiet):
    colours = np.array([list(bytes.fromhex(each.colour[1:])) for each in legend(quiet)]) / 255
    seen = (colours**2.2 @ np.transpose(vision)).clip(0, 1) ** (1 / 2.2)
    assert pdist(rgb2lab(seen)).min() > 20
