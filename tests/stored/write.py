"""Write a model of each kind in the current format: ``python -m stored.write``, from ``tests``.

Run it when the format's version rises. The files of released formats must never change.
"""

import copy
import pickle
from pathlib import Path

import numpy as np
from conftest import MINIBATCH
from helpers import orders, output

from skdeep import DeepMLPClassifier
from skdeep._utils.persistence import FORMAT

#: One more model has every kind of column.
MODELS = MINIBATCH | {"Orders": DeepMLPClassifier((4,), max_iter=2, column_types={"id": "ignore"}, random_state=0)}


def table(model):
    if model.column_types:
        return (X := orders(120)[0]), (X["day"].dt.month > 6).to_numpy()
    rows = [[np.sin(i) * 40, None if i % 7 == 0 else i % 5, "abc"[i % 3]] for i in range(40)]
    return [row[:2] for row in rows] if hasattr(model, "image_shape") else rows, np.arange(40) % 3


if __name__ == "__main__":
    for name, model in MODELS.items():
        X, y = table(model)
        model.set_params(**{"n_members": 2} if "n_members" in model.get_params() else {}).fit(X, y)
        with Path(__file__).with_name(f"{name}-{FORMAT}.pickle").open("xb") as file:
            pickle.dump((model, output(model, X), output(copy.deepcopy(model).partial_fit(X, y), X)), file, protocol=4)
