import numpy as np
import rasterio
from rasterio.windows import Window

from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import Box
from toprank.damage.imagery.reader import RasterReader
from toprank.damage.outputs.map_imagery import read_tile


def test_the_map_shows_each_building_in_the_image_that_scored_it(town, tmp_path):
    """The newer image has a cloud, which a plain mosaic would put over buildings that were ranked from the older."""
    with rasterio.open(town.files.post) as file:
        pixels, profile = file.read(), file.profile
    for name, date in (("older", "2030-06-11"), ("newer", "2030-06-12")):
        with rasterio.open(tmp_path / f"{name}.tif", "w", **profile) as file:
            file.write(pixels)
            file.update_tags(ACQUISITION_DATE=date)
            if name == "newer":
                file.write(np.full((3, 350, 400), 235, np.uint8), window=Window(200, 200, 400, 350))
    town.rank(post=[tmp_path / "older.tif", tmp_path / "newer.tif"])
    features = BuildingFeatures.open(town.run)
    assert features.buildings["post"][features.seen].nunique() == 2
    with RasterReader(features.scene.grid) as reader:
        boxes = (Box.around(centre[None], 16) for centre in features.footprints.centres[features.seen])
        contrast = [np.asarray(read_tile(reader, features, "post", 1, box).convert("L")).std() for box in boxes]
    assert min(contrast) > 3
