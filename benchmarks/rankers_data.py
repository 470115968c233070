"""The data sets of the ranker benchmarks."""

from functools import cache

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import train_test_split

SPARSE = ("w8a", "a9a", "news20_forsale")


def table_names(data):
    return sorted(path.name.removesuffix(".svm.gz") for path in (data / "tabular").glob("*.svm.gz"))


@cache
def table(data, name, standardise=True):
    """X_train, X_test, y_train, y_test of a two-thirds split. The three sets in SPARSE stay sparse."""
    X, y = load_svmlight_file(str(data / "tabular" / f"{name}.svm.gz"))
    X = TfidfTransformer().fit_transform(X) if name.startswith("news20") else X if name in SPARSE else X.toarray()
    train, test, y_train, y_test = train_test_split(X, y > 0, train_size=2 / 3, stratify=y, random_state=0)
    if standardise and name not in SPARSE:
        mean, spread = train.mean(axis=0), np.where(np.ptp(train, axis=0) > 0, train.std(axis=0), 1)
        train, test = (train - mean) / spread, (test - mean) / spread
    return train, test, y_train, y_test


def generated(n_rows, n_features, dtype=np.float64):
    """Gaussian features. The positives are the top 10% of a linear score with noise."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_features), dtype=dtype)
    direction = (random.standard_normal(n_features) / np.sqrt(n_features)).astype(dtype)
    score = X @ direction + 0.7 * random.standard_normal(n_rows)
    return X, score > np.quantile(score, 0.9)


def shifted(n_rows, n_features):
    """Gaussian features. A tenth of the rows are positive, and their mean is moved by 0.15 in each feature."""
    X = np.random.default_rng(0).standard_normal((n_rows, n_features))
    y = np.arange(n_rows) % 10 == 0
    X[y] += 0.15
    return X, y


@cache
def logos(data):
    """The NASDAQ logos as 32 x 32 RGB bitmaps on white, from 0 to 1, and their sectors."""
    folder = data / "logos" / "nasdaq"
    companies = pd.read_csv(folder / "companies.csv", keep_default_na=False)
    bitmaps = []
    for path in companies["Icon"]:
        with Image.open(folder / path) as icon:
            flat = Image.alpha_composite(Image.new("RGBA", icon.size, "white"), icon.convert("RGBA"))
        bitmaps.append(np.asarray(flat.convert("RGB").resize((32, 32))).ravel())
    return np.array(bitmaps) / 255, companies["Sector"].to_numpy(dtype=str)


@cache
def real_queries(data):
    """(X, grades, qid) to train and to test: LightGBM's learning-to-rank example."""
    parts = load_svmlight_files([str(data / "queries" / f"rank.{part}.gz") for part in ("train", "test")])
    sizes = [np.loadtxt(data / "queries" / f"rank.{part}.query.gz", dtype=int) for part in ("train", "test")]
    return [(X, y, np.repeat(np.arange(len(n)), n)) for X, y, n in zip(parts[::2], parts[1::2], sizes, strict=True)]


def generated_queries(n_rows, n_queries, n_features=50, seed=0):
    """(X, grades, qid). Features are correlated and have an offset for each query. The five grades are skewed."""
    model, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    qid = np.sort(random.integers(n_queries, size=n_rows))
    X = random.standard_normal((n_rows, n_features))
    X += random.standard_normal((n_rows, 3)) @ model.standard_normal((3, n_features)) / 2
    score = X @ model.standard_normal(n_features)
    score = score / score.std() + 0.7 * random.standard_normal(n_rows)
    X += random.standard_normal((n_queries, n_features))[qid]
    return X, np.digitize(score, np.quantile(score, [0.5, 0.8, 0.93, 0.98])), qid
