"""Grid-search four deep models in pipelines, beside an SVM and logistic regression.

python -m skdeep.demo                 # scikit-learn's bundled digits
python -m skdeep.demo --mnist         # MNIST, downloaded by fetch_openml
python -m skdeep.demo --mnist FILE    # an .npz of X_train, y_train, X_test and y_test
"""

import argparse
import time
from typing import Any

import numpy as np
from sklearn.datasets import fetch_openml, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from skdeep import DBNClassifier, DeepMLPClassifier, RBMTransformer, StackedAutoencoder

SEARCH_ROWS = 3000
#: An SVM's time grows with the square of the rows.
SVM_ROWS = 20_000


def load(mnist: str | None) -> list[Any]:
    """X_train, X_test, y_train and y_test."""
    if mnist is None:
        X, y = load_digits(return_X_y=True)
        return train_test_split(X, y, stratify=y, random_state=0)
    if mnist:
        with np.load(mnist) as file:
            return [file[name] for name in ("X_train", "X_test", "y_train", "y_test")]
    X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False, parser="liac-arff")
    return train_test_split(X, y, test_size=10_000, shuffle=False)


def candidates(brightest: float, large: bool) -> dict[str, tuple[Pipeline, dict[str, list[Any]]]]:
    """Each pipeline, with its grid."""
    pixels = ("pixels", FunctionTransformer(lambda X: X.astype(np.float32) / brightest))
    linear = ("linear", LogisticRegression(max_iter=1000, tol=1e-3))
    head = [("scale", StandardScaler()), linear]
    dbn = DBNClassifier((500, 500, 2000) if large else (256, 256), random_state=0)
    autoencoder = StackedAutoencoder(code_activation="relu", corruption=0.25, max_iter=20, random_state=0)
    steps_and_grids: dict[str, tuple[list[Any], dict[str, list[Any]]]] = {
        "Logistic regression": ([linear], {"linear__C": [0.3, 3]}),
        "SVM": ([("svm", SVC())], {"svm__C": [1, 10]}),
        "RBMTransformer + logistic": (
            [("rbm", RBMTransformer(random_state=0)), *head],
            {"rbm__n_components": [64, 256]},
        ),
        "StackedAutoencoder + logistic": ([("code", autoencoder), *head], {"code__n_components": [32, 128]}),
        "DBNClassifier": ([("dbn", dbn)], {"dbn__dropout": [0.1, 0.2]}),
        "DeepMLPClassifier": ([("mlp", DeepMLPClassifier(random_state=0))], {"mlp__activation": ["relu", "silu"]}),
    }
    return {name: (Pipeline([pixels, *steps]), grid) for name, (steps, grid) in steps_and_grids.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m skdeep.demo", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--mnist", nargs="?", const="", metavar="FILE")
    X, X_test, y, y_test = load(parser.parse_args().mnist)
    print(f"{len(X):,} rows to train on, {len(X_test):,} to test. The first deep fit on a machine also compiles.\n")
    print(f"{'Model':31}{'Test error':>10}{'Search':>9}{'Final fit':>11}  Chosen")
    for name, (pipeline, grid) in candidates(float(X.max()), large=len(X) > SEARCH_ROWS).items():
        start = time.perf_counter()
        best = (
            GridSearchCV(pipeline, grid, cv=3, refit=False, error_score="raise")
            .fit(X[:SEARCH_ROWS], y[:SEARCH_ROWS])
            .best_params_
        )
        searched, rows = time.perf_counter(), min(SVM_ROWS, len(X)) if name == "SVM" else len(X)
        pipeline.set_params(**best).fit(X[:rows], y[:rows])
        times = f"{searched - start:7.1f} s{time.perf_counter() - searched:9.1f} s"
        chosen = ", ".join(f"{key.partition('__')[2]}={value}" for key, value in best.items())
        note = f" (on {rows:,} rows)" if rows < len(X) else ""
        print(f"{name:31}{1 - pipeline.score(X_test, y_test):10.2%}{times}  {chosen}{note}", flush=True)


if __name__ == "__main__":
    main()
