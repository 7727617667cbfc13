"""The error of DeepStackingClassifier on MNIST after each module, and the time of its fit.

python benchmarks/stacking.py
python benchmarks/stacking.py --validation --widths 4096  # one module of the same size, without the test set
"""

import argparse
import time

import images
import numpy as np
from sklearn.metrics import log_loss

from skdeep import DeepStackingClassifier

#: Chosen on the validation split.
SETTINGS = {"corruption": 0.2, "dropout": 0.2, "alpha": 0.6, "learning_rate": 0.001, "early_stopping": False}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", choices=["mnist", "fashion"], default="mnist")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--widths", type=int, nargs="+", default=[1024] * 4)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    X, y, X_test, y_test = images.load(args.data, args.validation)
    for seed in range(args.seeds):
        model = DeepStackingClassifier(args.widths, max_iter=args.epochs, random_state=seed, **SETTINGS)
        began = time.perf_counter()
        model.fit(X[: args.rows], y[: args.rows])
        print(f"Seed {seed}: {time.perf_counter() - began:.0f} s")
        for number, chances in enumerate(model.staged_predict_proba(X_test), 1):
            error = np.mean(chances.argmax(axis=1) != y_test)
            print(f"  module {number}: error {error:.2%}, log loss {log_loss(y_test, chances):.4f}")
