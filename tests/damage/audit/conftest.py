import pytest

from tests.ranked_town import ranked_town


@pytest.fixture
def town(tmp_path_factory):
    return ranked_town(tmp_path_factory)
