"""The data sets, downloaded by scikit-learn unless a folder has copies."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import scale

sys.path.append(str(Path(__file__).parents[1]))

import images


def load(name):
    """Shuffled float32 rows and their targets, with the last fifth held out."""
    folder = os.environ.get("SKDEEP_BENCHMARK_DATA")
    X, y = _LOADERS[name](folder and Path(folder))
    y = y.astype("f4")[:, None] if name == "friedman" else np.unique(y, return_inverse=True)[1]
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5])
    X = X.astype("f4")
    return X[train], y[train], X[test], y[test]


def _digits(folder):
    X, y = datasets.load_digits(return_X_y=True)
    return X / 16, y


def _mnist(folder):
    X, y = images.read("mnist")
    return X[:32_000] / 255, y[:32_000]


def _centred_mnist(folder):
    X, y = _mnist(folder)
    return X - 0.13, y


def _letter(folder):
    if folder:
        X = pd.read_csv(folder / "tabular" / "letter.csv.gz")
        y = X.pop("target")
    else:
        X, y = datasets.fetch_openml("letter", version=1, return_X_y=True)
    return np.ascontiguousarray(scale(X)), np.asarray(y)


def _newsgroups(folder):
    if folder:
        file = np.load(folder / "newsgroups.npz")
        counts, y = csr_array((file["data"], file["indices"].astype("i4"), file["indptr"]), file["shape"]), file["y"]
    else:
        texts, y = datasets.fetch_20newsgroups(subset="all", return_X_y=True)
        counts = CountVectorizer(max_features=20_000).fit_transform(texts)
    return TfidfTransformer().fit_transform(counts), y


def _friedman(folder):
    X, y = datasets.make_friedman1(20_000, n_features=50, noise=1, random_state=0)
    return scale(X), scale(y)


def _gaussian(folder):
    X, y = datasets.make_classification(20_000, 600, n_informative=30, n_classes=5, random_state=0)
    return scale(X), y


_LOADERS = {
    "digits": _digits,
    "mnist": _mnist,
    "centred mnist": _centred_mnist,
    "letter": _letter,
    "newsgroups": _newsgroups,
    "friedman": _friedman,
    "gaussian": _gaussian,
}
