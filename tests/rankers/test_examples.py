"""The examples in the docstrings and in the manual run, and print what they say."""

import doctest
import re
from pathlib import Path

import pytest

from toprank import metrics, rankers
from toprank.evaluation.folds import grouped_folds
from toprank.evaluation.intervals import bootstrap_interval

PUBLIC = [getattr(module, name) for module in (rankers, metrics) for name in module.__all__]
DOCUMENTED = [item for item in PUBLIC if item not in (rankers.ZeroOptimumError, metrics.AucInterval)]


@pytest.mark.parametrize("item", [*DOCUMENTED, grouped_folds, bootstrap_interval], ids=lambda item: item.__name__)
def test_docstring(item):
    example = doctest.DocTestParser().get_doctest(item.__doc__, {}, item.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


def test_manual(capsys):
    import sklearn

    manual = (Path(__file__).parents[2] / "docs" / "rankers.md").read_text(encoding="utf-8")
    with sklearn.config_context():
        exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert "held-out AUC" in capsys.readouterr().out
