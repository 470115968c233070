import pytest

from tests.ranked_town import ranked_town
from toprank.damage.outputs.writer import OutputWriter


@pytest.fixture
def town(tmp_path_factory):
    return ranked_town(tmp_path_factory)


@pytest.fixture
def before_writing(monkeypatch):
    """Pass what the next runs find through a function, just before their outputs are written."""
    write = OutputWriter.write

    def install(change):
        monkeypatch.setattr(OutputWriter, "write", lambda self, findings, *rest: write(self, change(findings), *rest))

    return install
