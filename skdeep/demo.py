"""Grid-search four deep models in pipelines, and compare them with an SVM, logistic regression and boosting.

python -m skdeep.demo                 # scikit-learn's bundled digits
python -m skdeep.demo --mnist         # MNIST, downloaded by fetch_openml
python -m skdeep.demo --mnist FILE    # an .npz of X_train, y_train, X_test and y_test
"""

from argparse import ArgumentParser, RawTextHelpFormatter
from typing import Any

import numpy as np
from sklearn.datasets import fetch_openml, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdeep import DBNClassifier, DeepMLPClassifier, RBMTransformer, StackedAutoencoder, compare

#: The rows that a search trains each candidate on.
SEARCH_ROWS = 2000


def load(mnist: str | None) -> tuple[Any, Any, Any]:
    """X, y, and their splits into training and test rows."""
    if mnist is None:
        return *load_digits(return_X_y=True), StratifiedKFold(3, shuffle=True, random_state=0)
    if mnist:
        with np.load(mnist) as file:
            X, y = (np.concatenate([file[f"{name}_train"], file[f"{name}_test"]]) for name in "Xy")
            n_train = len(file["y_train"])
    else:
        X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False, parser="liac-arff")
        n_train = 60_000
    return X, y, [np.split(np.arange(len(X)), [n_train])]


def candidates(brightest: float, large: bool) -> dict[str, GridSearchCV]:
    """A grid search over each of the four pipelines, by name."""
    pixels = ("pixels", FunctionTransformer(lambda X: X.astype(np.float32) / brightest))
    head = [("scale", StandardScaler()), ("linear", LogisticRegression(max_iter=1000, tol=1e-3))]
    dbn = DBNClassifier((500, 500, 2000) if large else (256, 256), random_state=0)
    autoencoder = StackedAutoencoder(code_activation="relu", corruption=0.25, max_iter=20, random_state=0)
    rbm = RBMTransformer(random_state=0)
    mlp = DeepMLPClassifier(n_members=1, random_state=0)
    steps_and_grids: dict[str, tuple[list[Any], dict[str, list[Any]]]] = {
        "RBMTransformer + logistic": ([("rbm", rbm), *head], {"rbm__n_components": [64, 256]}),
        "StackedAutoencoder + logistic": ([("code", autoencoder), *head], {"code__n_components": [32, 128]}),
        "DBNClassifier": ([("dbn", dbn)], {"dbn__dropout": [0.1, 0.2]}),
        "DeepMLPClassifier": ([("mlp", mlp)], {"mlp__activation": ["relu", "silu"]}),
    }
    inner = StratifiedShuffleSplit(1, train_size=SEARCH_ROWS if large else None, test_size=0.25, random_state=0)
    return {
        name: GridSearchCV(Pipeline([pixels, *steps]), grid, cv=inner, error_score="raise")
        for name, (steps, grid) in steps_and_grids.items()
    }


def main() -> None:
    parser = ArgumentParser("python -m skdeep.demo", description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("--mnist", nargs="?", const="", metavar="FILE")
    X, y, splits = load(parser.parse_args().mnist)
    print(f"{len(X):,} images. A deep model's time includes its search. The first fit on a machine also compiles.\n")
    print(compare(candidates(float(X.max()), large=len(X) > 2 * SEARCH_ROWS), X, y, cv=splits))


if __name__ == "__main__":
    main()
