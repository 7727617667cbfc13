"""What unlabelled images add to 500 labelled ones of Fashion-MNIST, under default settings.

python benchmarks/few_labels.py               # three draws of the labels: about 5 minutes on two cores
python benchmarks/few_labels.py --validation  # without the test set
"""

import argparse
import time

import images
import numpy as np

from skdeep import DBNClassifier

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--validation", action="store_true", help="train on 50,000 images, and measure on the rest")
    X, y, X_test, y_test = images.load("fashion", parser.parse_args().validation)
    for seed in range(3):
        few, rest = np.split(np.random.default_rng(seed).permutation(len(X)), [500])
        for name, unlabelled in {"labelled only": None, "unlabelled too": X[rest]}.items():
            start = time.perf_counter()
            model = DBNClassifier(random_state=seed).fit(X[few], y[few], X_unlabeled=unlabelled)
            seconds = time.perf_counter() - start
            print(f"draw {seed}, {name}: accuracy {model.score(X_test, y_test):.4f}, {seconds:.0f} s", flush=True)
