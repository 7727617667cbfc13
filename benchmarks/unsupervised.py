"""The RBM, the autoencoders and X_unlabeled under default settings, beside shallow methods.

    python benchmarks/unsupervised.py FOLDER                   # every job: about 15 minutes on two cores
    python benchmarks/unsupervised.py FOLDER --jobs imputation

FOLDER is as for tables.py. doc/unsupervised.md has the method.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import ensemble, impute, neighbors
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skdeep

REGRESSION = "california_housing", "concrete", "kin8nm"
RBM, AUTOENCODER, IMPUTER, DETECTOR, DBN = (
    partial(getattr(skdeep, name), random_state=0)
    for name in (
        "RBMTransformer",
        "StackedAutoencoder",
        "AutoencoderImputer",
        "AutoencoderOutlierDetector",
        "DBNClassifier",
    )
)


def halves(path):
    """Up to 4,000 shuffled rows, in the complete numeric columns that vary."""
    table = pd.read_csv(path).sample(frac=1, random_state=0).head(4000)
    y, X = table.pop("target").to_numpy(), table.select_dtypes("number").dropna(axis=1).to_numpy(float)
    train, test = np.split(np.arange(len(X)), [len(X) // 2])
    X = X[:, np.count_nonzero(X[train] - np.median(X[train], axis=0), axis=0) >= 20]
    return X[train], y[train], X[test], y[test]


def features(step, X, y, X_test, y_test):
    model = make_pipeline(step, StandardScaler(), LogisticRegression(max_iter=500))
    return 1.01 - model.fit(X, y).score(X_test, y_test)


def imputation(model, X, y, X_test, y_test):
    rng, scaler = np.random.default_rng(0), StandardScaler().fit(X)
    train, test = (np.where(rng.random(rows.shape) < 0.2, np.nan, rows) for rows in (X, X_test))
    if type(model).__module__ == "skdeep":
        filled = scaler.transform(getattr(model.fit(train), "impute", model.transform)(test))
    else:
        filled = model.fit(scaler.transform(train)).transform(scaler.transform(test))
    return np.sqrt(np.mean((filled - scaler.transform(X_test))[np.isnan(test)] ** 2))


def anomalies(model, X, y, X_test, y_test, contamination=0.0):
    counts, errors = pd.Series(y).value_counts(), []
    for odd in counts.index[counts >= 30][1:4]:
        usual = X[y != odd]
        model.fit(np.vstack([usual, X[y == odd][: int(contamination * len(usual))]]))
        errors.append(1.01 - roc_auc_score(y_test != odd, model.score_samples(X_test)))
    return np.mean(errors)


def false_alarms(model, X, y, X_test, y_test):
    """The share of new rows that is called outliers, if 5% of the training rows are."""
    return (
        np.mean(clone(model).set_params(contamination=0.05).fit(X).predict(X_test) == -1) if model is not None else 0.05
    )


class FiveNeighbours(neighbors.NearestNeighbors):
    def score_samples(self, X):
        return -self.kneighbors(X)[0].mean(axis=1)


def few_labels(uses_the_rest, X, y, X_test, y_test):
    model = DBN().fit(X[:200], y[:200], X_unlabeled=X[200:] if uses_the_rest else None)
    return 1.01 - model.score(X_test, y_test)


TREES = ensemble.ExtraTreesRegressor(30, max_features=0.5, min_samples_leaf=3, random_state=0)
DETECTORS = {
    "neighbours": make_pipeline(StandardScaler(), FiveNeighbours()),
    "local": make_pipeline(StandardScaler(), neighbors.LocalOutlierFactor(novelty=True)),
    "isolation": ensemble.IsolationForest(random_state=0),
    "autoencoder": AUTOENCODER(),
    "detector": DETECTOR(),
}
#: Each job's error, and its models. The first is the one that the others are relative to.
JOBS = {
    "features": (features, {"columns": "passthrough", "rbm": RBM()}),
    "imputation": (
        imputation,
        {
            "forests": impute.IterativeImputer(TREES, max_iter=3),
            "iterative": impute.IterativeImputer(),
            "neighbours": impute.KNNImputer(),
            "rbm": RBM(),
            "autoencoder": AUTOENCODER(),
            "imputer": IMPUTER(),
        },
    ),
    "anomalies": (anomalies, DETECTORS),
    "contaminated": (partial(anomalies, contamination=0.03), DETECTORS),
    "false_alarms": (false_alarms, {"asked for": None, "isolation": DETECTORS["isolation"], "detector": DETECTOR()}),
    "few_labels": (few_labels, {"labelled": False, "unlabelled too": True}),
}


def run(job, tables):
    (error, models), results = JOBS[job], []
    for table, data in tables.items():
        width = data[0].shape[1]
        if width >= 4 and (width <= 100 if job == "imputation" else table not in REGRESSION):
            for name, model in models.items():
                start = time.perf_counter()
                results.append((table, name, error(model, *data), time.perf_counter() - start))
    results = pd.DataFrame(results, columns=["table", "model", "error", "seconds"])
    errors, seconds = (results.pivot_table(each, "table", "model", sort=False) for each in ("error", "seconds"))
    ratios = errors.div(errors.iloc[:, 0], axis=0)
    summary = pd.DataFrame({"geometric mean": ratios.apply(gmean), "total seconds": seconds.sum()}).T
    print(f"\n{job}\n{pd.concat([ratios, summary]).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind in RBM, AUTOENCODER, IMPUTER, DETECTOR:  # compiles
        kind(max_iter=1).fit(np.random.default_rng(0).normal(size=(100, 3)))
    paths = [path for path in sorted(args.folder.glob("*.csv*")) if "target" in pd.read_csv(path, nrows=0)]
    tables = {path.name.split(".")[0]: halves(path) for path in paths}
    for job in args.jobs:
        run(job, tables)
