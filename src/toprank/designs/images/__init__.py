"""Reading icons by their content, and putting them on a common square."""

from toprank.designs.images.raster import UnreadableImage
from toprank.designs.images.reading import Decoded, decode_image, read_image
from toprank.designs.images.square import SIDE, Icon, in_batches, make_icon, resized

__all__ = [
    "SIDE",
    "Decoded",
    "Icon",
    "UnreadableImage",
    "decode_image",
    "in_batches",
    "make_icon",
    "read_image",
    "resized",
]
