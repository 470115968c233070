"""A ranking metric as a scikit-learn scorer."""

from collections.abc import Callable
from inspect import signature
from typing import Any, Self

from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from toprank.evaluation.targets import require_qid


class Scorer:
    """Unlike `make_scorer`'s result, it follows the ranker's `pos_label`, and requests `qid` without being told to."""

    def __init__(self, metric: Callable[..., Any], settings: dict[str, Any]) -> None:
        self.metric, self.settings = metric, settings
        self._parameters = set(signature(metric).parameters)
        self._requests: dict[str, Any] = dict.fromkeys(self._parameters & {"qid", "sample_weight"}, True)

    def __call__(self, estimator: Any, X: Any, y_true: Any, **metadata: Any) -> float:
        ranker = _final_estimator(estimator)
        settings = self.settings | {name: value for name, value in metadata.items() if value is not None}
        if "pos_label" in self._parameters and settings.get("pos_label") is None and hasattr(ranker, "pos_label"):
            settings["pos_label"] = ranker.classes_[1]
        if "qid" in self._parameters:
            require_qid(ranker, settings.get("qid"))
        methods = ("decision_function", "predict_proba", "predict")
        return float(make_scorer(self.metric, response_method=methods, **settings)(estimator, X, y_true))

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Change which metadata is routed here, as on scikit-learn's scorers."""
        self._requests |= requests
        return self

    def get_metadata_routing(self) -> Any:
        routing = MetadataRequest(owner=repr(self))
        for name, alias in self._requests.items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        """Asked by scikit-learn's searches when metadata routing is off."""
        return "sample_weight" in self._parameters

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.settings.items())
        return f"scorer({getattr(self.metric, '__name__', self.metric)}{settings})"


def _final_estimator(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _final_estimator(estimator[-1])
    return _final_estimator(estimator.best_estimator_) if hasattr(estimator, "best_estimator_") else estimator
