"""Default models beside a constant, a tuned linear model and boosting, on noisy, rare, wide and repeated data.

    python benchmarks/sweep.py                          # every cell, for "mlp" and "dbn"
    python benchmarks/sweep.py --tables FOLDER          # and thinned copies of the tables of tables.py
    python benchmarks/sweep.py --models mlp single dbn stacking convnet --most-rows 1000 --match rate --seed 1

Each line is a cell. A figure is R², the share of the Poisson deviance that is explained, or AUC, on new rows.
In brackets: the share of the constant's loss that is saved there, and the predicted total over the observed one on
the training rows. A model that misses one of the targets in doc/defaults.md is marked with a "!".
"""

import argparse
import itertools
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn import ensemble, linear_model, metrics
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedGroupKFold, train_test_split
from sklearn.preprocessing import StandardScaler

import skdeep

#: How far each model may fall below the linear one.
MARGINS = {"mlp": 0.03, "single": 0.03, "dbn": 0.1, "stacking": 1, "convnet": 1}
REAL = {"california_housing": "number", "concrete": "number", "kin8nm": "number"}
REAL |= dict.fromkeys(["adult", "credit_g", "phoneme", "spambase"], "class")


class Cell(NamedTuple):
    target: str = "number"
    #: "linear" in five columns, "dense" in all, "curved" in five, "none", or a real table's name.
    truth: str = "linear"
    rows: int = 1000
    columns: int = 20
    #: The standard deviation of the noise over the signal's.
    noise: float = 1.0
    rate: float = 0.5
    repeats: str = ""

    def __str__(self):
        rate = f" rate={self.rate}" * (self.target != "number")
        return f"{self.target} {self.truth} {self.rows}x{self.columns} noise={self.noise}{rate} {self.repeats}"


def cells():
    for target, truth in itertools.product(["number", "class"], ["linear", "dense", "curved"]):
        usual = Cell(target, truth)
        yield from (usual._replace(rows=n, noise=noise) for n in (100, 300, 3000) for noise in (0.3, 2))
        for n, columns in (100, 5), (100, 500), (100, 5000), (1000, 100), (1000, 500), (1000, 5000):
            yield usual._replace(rows=n, columns=columns)
    for target, truth in itertools.product(["number", "class"], ["linear", "curved"]):
        usual = Cell(target, truth, 400)
        yield from (usual._replace(repeats=kind) for kind in ("copies", "jitter", "weights"))
        yield usual._replace(rows=30_000, columns=50, noise=2)
    for truth in "linear", "curved":
        for n, rate in (300, 0.05), (1000, 0.02), (5000, 0.01), (20_000, 0.002):
            yield Cell("class", truth, n, rate=rate)
        yield from (Cell("count", truth, n, rate=rate) for n, rate in ((200, 3), (3000, 0.05), (3000, 3)))
    yield from (Cell(target, "none", n, p) for target in ("number", "class") for n, p in ((100, 5), (300, 500)))
    yield Cell("class", "linear", 2000, 1000, rate=0.03)
    yield Cell("number", "dense", 20_000, 1000, noise=2)
    yield Cell("number", "linear", 1_000_000, 20, noise=3)
    yield Cell("class", "linear", 1_000_000, 20, rate=0.002)


def simulate(cell, rng):
    """The training rows and their targets, and then new ones."""
    n_new = max(4000, min(int(400 / cell.rate), 100_000))
    X = rng.standard_normal((cell.rows + n_new, cell.columns), np.float32)
    a, b, c, d, e = X[:, :5].T
    signal = {
        "linear": lambda: a + b - c + 0.5 * d + 0.5 * e,
        "dense": lambda: X @ rng.normal(size=cell.columns),
        "curved": lambda: a * b + 1.5 * np.sin(2 * c) + abs(d) + 0.5 * e,
        "none": lambda: rng.normal(size=len(X)),
    }[cell.truth]()
    signal = (signal - signal.mean()) / signal.std() / cell.noise
    if cell.target == "number":
        y = signal + rng.normal(size=len(X))
    elif cell.target == "count":
        y = rng.poisson(cell.rate * np.exp(0.6 * signal) / np.exp(0.6 * signal).mean())
    else:
        bias = optimize.brentq(lambda bias: special.expit(1.5 * signal + bias).mean() - cell.rate, -50, 50)
        y = rng.random(len(X)) < special.expit(1.5 * signal + bias)
    return X[: cell.rows], y[: cell.rows], X[cell.rows :], y[cell.rows :]


def thin(cell, folder, rng):
    X = pd.read_csv(folder / f"{cell.truth}.csv.gz")
    y = X.pop("target").to_numpy()
    X = pd.get_dummies(X, dtype=float).fillna(0).to_numpy(float)
    y = y == pd.Series(y).value_counts().index[-1] if cell.target == "class" else y
    X = np.c_[X, rng.normal(size=(len(X), cell.columns))]
    X, X_new, y, y_new = train_test_split(X, y, train_size=cell.rows, random_state=rng.integers(2**31))
    return X, y, X_new[:5000], y_new[:5000]


def repeat(cell, X, y, rng):
    """The rows, their targets, weights and groups."""
    groups = np.arange(len(y))
    if cell.repeats == "weights":
        return X, y, rng.lognormal(0, 1, len(y)), groups
    groups = groups.repeat(rng.integers(2, 9, len(y)) if cell.repeats else 1)
    jitter = 0.05 * rng.standard_normal((len(groups), X.shape[1]), np.float32) if cell.repeats == "jitter" else 0
    return X[groups] + jitter, y[groups], np.ones(len(groups)), groups


def fit_linear(target, X, y, weights, groups):
    """It is told the groups, which our models have to find. Its penalty is chosen on at most 50,000 rows."""
    model, grid, scoring = {
        "number": (linear_model.Ridge(), {"alpha": np.logspace(-1, 6, 11)}, "neg_mean_squared_error"),
        "count": (linear_model.PoissonRegressor(), {"alpha": np.logspace(-4, 1, 6)}, "neg_mean_poisson_deviance"),
        "class": (linear_model.LogisticRegression(), {"C": np.logspace(-4, 2, 7)}, "neg_log_loss"),
    }[target]
    folds = (StratifiedGroupKFold if target == "class" and len(y) < 10_000 else GroupKFold)(3)
    search, some = GridSearchCV(model, grid, scoring=scoring, cv=folds, refit=False), slice(50_000)
    search.fit(X[some], y[some], groups=groups[some], sample_weight=weights[some])
    return model.set_params(**search.best_params_).fit(X, y, sample_weight=weights)


def make(name, target, seed):
    kind, options = "Classifier" if target == "class" else "Regressor", {"random_state": seed}
    options |= {"loss": "poisson"} if target == "count" else {}
    if name == "boosting":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(**options)
    family = {"dbn": "DBN", "stacking": "DeepStacking", "convnet": "ConvNet"}.get(name, "DeepMLP")
    model = getattr(skdeep, family + kind, None)
    return model and model(**options, **{"n_members": 1} if name == "single" else {})


def expected(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def judge(target, guess, y, constant):
    """The cell's figure, and the share of the constant's loss that is saved."""
    loss = {"number": metrics.mean_squared_error, "count": metrics.mean_poisson_deviance, "class": metrics.log_loss}
    saved = 1 - loss[target](y, guess.astype(float)) / loss[target](y, np.full(len(y), constant))
    return metrics.roc_auc_score(y, guess) if target == "class" else saved, saved


def run(cell, names, seed, folder):
    rng = np.random.default_rng([seed, *str(cell).encode()])
    X, y, X_new, y_new = thin(cell, folder, rng) if cell.truth in REAL else simulate(cell, rng)
    X, y, weights, groups = repeat(cell, X, y, rng)
    mean, scaler = np.average(y, weights=weights), StandardScaler().fit(X)
    linear = fit_linear(cell.target, scaler.transform(X), y, weights, groups)
    bar, _ = judge(cell.target, expected(linear, scaler.transform(X_new)), y_new, mean)
    print(f"{cell!s:54} linear {bar:6.3f}", end="")
    for name in names:
        if (model := make(name, cell.target, seed)) is None:
            continue
        start = time.perf_counter()
        model.fit(X, y, sample_weight=weights if cell.repeats == "weights" else None)
        seconds, (figure, saved) = time.perf_counter() - start, judge(cell.target, expected(model, X_new), y_new, mean)
        total = 1 if cell.target == "number" else np.average(expected(model, X), weights=weights) / mean
        misses = name in MARGINS and (figure < bar - MARGINS[name] or saved < -0.02 or abs(total - 1) > 0.1)
        print(f" | {name} {figure:6.3f} ({saved:5.2f} {total:.2f}) {seconds:4.1f}s{'!' if misses else ' '}", end="")
        yield {
            "model": name,
            "lead": figure - bar,
            "saved": saved,
            "total": total,
            "misses": misses,
            "seconds": seconds,
        }
    print(flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=[*MARGINS, "boosting"], default=["mlp", "dbn", "boosting"])
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--most-rows", type=int, default=10**6)
    parser.add_argument("--match", default="", help="run only the cells whose description holds this")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    real = [Cell(kind, name, n, extra) for name, kind in REAL.items() for n, extra in ((100, 0), (500, 0), (500, 200))]
    chosen = [c for c in [*cells(), *real * bool(args.tables)] if c.rows <= args.most_rows and args.match in str(c)]
    results = pd.DataFrame(row for cell in chosen for row in run(cell, args.models, args.seed, args.tables))
    summary = {
        "lead": ["count", "mean", "min"],
        "saved": "min",
        "total": ["min", "max"],
        "misses": "sum",
        "seconds": "sum",
    }
    print(results.groupby("model").agg(summary).round(3))
