"""Everything that can be known about the buildings before any label: what was seen, and its features."""

from toprank.damage.features.building_features import BuildingFeatures
from toprank.damage.features.extraction import extract

__all__ = ["BuildingFeatures", "extract"]
