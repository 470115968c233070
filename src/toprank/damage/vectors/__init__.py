"""Footprints, labels and other vector layers, read as agencies deliver them."""

from toprank.damage.vectors.footprints import Footprints, read_footprints
from toprank.damage.vectors.grades import Grade
from toprank.damage.vectors.labels import Labels, read_labels
from toprank.damage.vectors.sources import read_vector

__all__ = ["Footprints", "Grade", "Labels", "read_footprints", "read_labels", "read_vector"]
