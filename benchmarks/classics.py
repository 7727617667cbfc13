"""The classic MNIST experiments, with no distortions and no use of pixel positions: about 35 minutes on two cores.

python benchmarks/classics.py
python benchmarks/classics.py rbm autoencoder --validation  # some of them, without the test set
"""

import argparse
import time

import images
import numpy as np

from skdeep import DBNClassifier, RBMTransformer, StackedAutoencoder

#: A fit that takes less than this many seconds runs with three seeds, and the table has their median.
SHORT = 120
WIDTHS = 500, 500, 2000
DRAWS = 10
DROPOUT = {"corruption": 0.2, "dropout": 0.2, "label_smoothing": 0.1, "learning_rate": 0.001}


def classify(X, y, X_test, y_test, seed):
    """Each experiment gives what to fit to, and how to measure the fitted model."""
    return {"X": X, "y": y}, lambda model: [100 * (1 - model.score(X_test, y_test))]


def classify_from_few_labels(X, y, X_test, y_test, seed):
    rng = np.random.default_rng(seed)
    few = np.concatenate([rng.choice(np.flatnonzero(y == digit), 100, replace=False) for digit in range(10)])
    arguments, measure = classify(X[few], y[few], X_test, y_test, seed)
    return arguments | {"X_unlabeled": np.delete(X, few, axis=0)}, measure


def reconstruct(X, y, X_test, y_test, seed):
    return {"X": X}, lambda model: [np.square(model.inverse_transform(model.transform(X_test)) - X_test).sum(1).mean()]


def model_bits(X, y, X_test, y_test, seed):
    """A pixel's grey level is its probability. A test image is drawn once, and a training image DRAWS times."""
    rng = np.random.default_rng(0)
    test_bits, *draws = (rng.random(rows.shape, np.float32) < rows for rows in (X_test, *[X] * DRAWS))
    methods = "forward", "reverse"
    return {"X": np.vstack(draws)}, lambda model: [model.log_likelihood(test_bits, method=m).mean() for m in methods]


#: Title, published figure, experiment, the format of its result, and the model. All were tuned with --validation.
EXPERIMENTS = {
    "backprop": (
        "DBN 784-500-500-2000-10, backpropagation",
        "1.2%",
        classify,
        "{:.2f}%",
        DBNClassifier(WIDTHS, pretrain_iter=12, max_iter=25, learning_rate=0.003, label_smoothing=0.05),
    ),
    "dropout": (
        "The same, longer and with dropout of the pixels too",
        "0.92%",
        classify,
        "{:.2f}%",
        DBNClassifier(WIDTHS, pretrain_iter=100, max_iter=150, **DROPOUT),
    ),
    "up_down": (
        "The same, by up-down alone",
        "1.25%",
        classify,
        "{:.2f}%",
        DBNClassifier(
            WIDTHS, finetune="up_down", pretrain_iter=30, max_iter=250, batch_size=200, learning_rate=0.003, alpha=0
        ),
    ),
    "denoising": (
        "Stacked denoising autoencoder, fine-tuned",
        "1.28%",
        classify,
        "{:.2f}%",
        DBNClassifier(
            WIDTHS,
            activation="relu",
            pretrainer="autoencoder",
            pretrain_iter=8,
            max_iter=50,
            alpha=0.3,
            **DROPOUT | {"corruption": 0.25},
        ),
    ),
    "autoencoder": (
        "Autoencoder 784-1000-500-250-30, squared error per image",
        "3.00",
        reconstruct,
        "{:.2f}",
        StackedAutoencoder(
            30,
            hidden_layer_sizes=(1000, 500, 250),
            activation="silu",
            tied_weights=True,
            pretrainer=None,
            corruption=0,
            max_iter=50,
            batch_size=128,
            learning_rate=0.002,
            alpha=0.1,
        ),
    ),
    "rbm": (
        "RBM with 500 hidden units, log-likelihood of binarised digits",
        "-86.3",
        model_bits,
        "forward {:.1f}, reverse {:.1f}",
        RBMTransformer(500, centered=True, k=5, max_iter=12, batch_size=128, learning_rate=0.4, alpha=1e-4),
    ),
    "few_labels": (
        "1,000 labels, and the other images unlabelled",
        "6.35%",
        classify_from_few_labels,
        "{:.2f}%",
        DBNClassifier((500, 500), pretrain_iter=20, max_iter=150, learning_rate=0.006, corruption=0.2),
    ),
}


def run(experiment, model, data):
    """The figures of each seed, and the seconds of its fit."""
    results, seconds = [], []
    if isinstance(model, DBNClassifier):  # as published, the network alone, on every image and to the last epoch
        model.set_params(early_stopping=False)
    for seed in range(3):
        arguments, measure = experiment(*data, seed)
        start = time.perf_counter()
        model.set_params(random_state=seed).fit(**arguments)
        seconds.append(time.perf_counter() - start)
        results.append(measure(model))
        if seconds[0] > SHORT:
            break
    return results, seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="*", default=list(EXPERIMENTS), help=", ".join(EXPERIMENTS))
    parser.add_argument("--validation", action="store_true", help="train on 50,000 images, and measure on the rest")
    args = parser.parse_args()
    data = images.load(validation=args.validation)
    print("| Experiment | Published | skdeep | Each seed | Seconds |\n" + "| --- " * 5 + "|")
    for title, published, experiment, layout, model in map(EXPERIMENTS.__getitem__, args.experiments):
        results, seconds = run(experiment, model, data)
        median, each = layout.format(*np.median(results, axis=0)), ", ".join(f"{row[0]:.2f}" for row in results)
        print(f"| {title} | {published} | {median} | {each} | {np.median(seconds):.0f} |", flush=True)
