import pytest

from tests.damage.labelling.served import Desktop
from tests.ranked_town import ranked_town


@pytest.fixture
def town(tmp_path_factory):
    return ranked_town(tmp_path_factory)


@pytest.fixture
def desktop(command, browser):
    with Desktop(command, browser) as started:
        yield started
    assert not started.problems


@pytest.fixture
def server(desktop, town):
    return desktop.serve(town.run, "--labeller", "tester")
