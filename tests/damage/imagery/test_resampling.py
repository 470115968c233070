import numpy as np
import pytest
from affine import Affine
from rasterio import warp
from rasterio.enums import Resampling
from scipy.ndimage import gaussian_filter

from toprank.damage.imagery.resampling import Regridding

CRS = "EPSG:32637"
TARGET, SHAPE = Affine(0.5, 0, 400_000, 0, -0.5, 4_100_000), (70, 90)
SOURCES = {
    "finer": Affine(0.305, 0, 400_003.0713, 0, -0.305, 4_100_004.1137),
    "coarser": Affine(1.5, 0, 399_990.1, 0, -1.3, 4_099_995.2),
    "offset": Affine(0.5, 0, 400_001.2, 0, -0.5, 4_099_998.9),
    "south up": Affine(0.4, 0, 400_001.02, 0, 0.4, 4_099_960.03),
    "turned": Affine(0.5, 0.1, 400_001, 0.1, -0.5, 4_099_995),
}


def by_gdal(pixels, source, resampling):
    result = np.full((len(pixels), *SHAPE), -1, np.float32)
    grids = {"src_transform": source, "src_crs": CRS, "dst_transform": TARGET, "dst_crs": CRS}
    warp.reproject(pixels, result, resampling=resampling, init_dest_nodata=False, XSCALE=1, YSCALE=1, **grids)
    return result


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_pixels_land_where_gdal_puts_them(source):
    noise = np.random.default_rng(0).uniform(0, 255, (3, 80, 60))
    pixels = gaussian_filter(noise, (0, 2, 2)).astype(np.float32)
    regridding = Regridding(~source @ TARGET, SHAPE)
    # A middle that lies exactly between two pixels may go to either.
    assert (regridding.nearest(pixels, -1) == by_gdal(pixels, source, Resampling.nearest)).mean() > 0.95

    # Near an edge, GDAL changes to linear interpolation.
    interior = np.pad(np.ones((1, 76, 56), np.float32), [(0, 0), (2, 2), (2, 2)])
    inside = by_gdal(interior, source, Resampling.nearest)[0] == 1
    assert inside.sum() > 1000
    for ours, theirs in ((regridding.cubic, Resampling.cubic), (regridding.linear, Resampling.bilinear)):
        np.testing.assert_allclose(ours(pixels)[:, inside], by_gdal(pixels, source, theirs)[:, inside], atol=2)
