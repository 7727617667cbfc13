"""MNIST and Fashion-MNIST, downloaded by scikit-learn unless the folder SKDEEP_BENCHMARK_DATA has a copy."""

import os
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_openml

_OPENML = {"mnist": "mnist_784", "fashion": "Fashion-MNIST"}


def read(name):
    """All 70,000 images as rows of pixels from 0 to 255, the training ones first, and their labels."""
    if folder := os.environ.get("SKDEEP_BENCHMARK_DATA"):
        file = np.load(Path(folder) / f"{name}.npz")
        X, y = (np.concatenate([file[f"{part}_train"], file[f"{part}_test"]]) for part in "Xy")
    else:
        X, y = fetch_openml(_OPENML[name], version=1, return_X_y=True, as_frame=False)
    return X.reshape(len(X), -1), y.astype(int)


def load(name="mnist", validation=False):
    """Training rows in [0, 1] and labels, then test ones. To choose settings, `validation` splits the former alone."""
    X, y = read(name)
    X = X.astype(np.float32) / 255
    train, test = (slice(50_000), slice(50_000, 60_000)) if validation else (slice(60_000), slice(60_000, None))
    return X[train], y[train], X[test], y[test]
