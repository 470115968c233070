import pytest

from toprank.designs.demo import write_logos
from toprank.designs.iconset import load_icons
from toprank.designs.sources import list_entries
from toprank.progress import no_progress


@pytest.fixture(scope="session")
def logos(tmp_path_factory):
    """A table of 100 generated logos."""
    return write_logos(tmp_path_factory.mktemp("logos"), per_class=20)


@pytest.fixture(scope="session")
def icons(logos):
    return load_icons(list_entries(logos, logos.parent / "out", None, None, None), no_progress)
