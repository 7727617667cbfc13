"""Training speed: the same job in each library, each in a process of its own."""

import importlib
import json
import os
import subprocess
import sys
import time

import numpy as np
from data import load
from recipes import Job, bare_loop, skdeep_model, sklearn_model, whole_fit

from skdeep._backends.cpu.host import FEATURES

STANDARD = {
    "digits": Job("classifier", "digits", (100,), 32, 40),
    "letter": Job("classifier", "letter", (256, 256, 256), 256, 8),
    "mnist": Job("classifier", "mnist", (512, 512), 128, 2),
    "wide": Job("classifier", "centred mnist", (1024, 1024, 1024), 256, 1),
    "text": Job("classifier", "newsgroups", (256,), 128, 1),
    "rbm-digits": Job("rbm", "digits", (100,), 10, 20),
    "rbm-b10": Job("rbm", "mnist", (256,), 10, 1),
    "rbm-b100": Job("rbm", "mnist", (500,), 100, 2),
}
SHAPES = {
    "batch 1": Job("classifier", "digits", (77,), 1, 8),
    "batch 7": Job("classifier", "mnist", (130, 50), 7, 1, rows=12_000),
    "odd widths": Job("classifier", "mnist", (301, 173), 100, 2),
    "batch 1024": Job("classifier", "mnist", (400, 400), 1024, 2),
    "tanh": Job("classifier", "letter", (200, 200), 64, 4, "tanh"),
    "logistic": Job("classifier", "centred mnist", (300,), 200, 2, "logistic"),
    "dropout": Job("classifier", "mnist", (500, 300), 128, 1, dropout=0.3),
    "600 dense inputs": Job("classifier", "gaussian", (256, 128), 128, 2),
    "regression": Job("regressor", "friedman", (128, 128), 50, 8),
}
STACKS = {
    "autoencoder": Job("autoencoder", "mnist", (500, 250, 30), 128, 1),
    "dbn": Job("dbn", "mnist", (500, 500), 100, 1, "logistic"),
}
#: What holds each library to AVX2.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse4.2,+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def runners(job, avx2):
    has_sklearn = job.kind in ("classifier", "regressor", "rbm") and not job.dropout
    rounded = ["torch-bf16", "jax-bf16"] * ("+avx512bf16" in FEATURES and not avx2 and job.kind != "rbm")
    return ["skdeep", *["sklearn"] * has_sklearn, "torch", "jax", *rounded]


def measure(runner, job):
    """Rows a second at the best of three seeds, and their mean quality."""
    X, y, X_test, y_test = load(job.data)
    X, y, seconds, qualities = X[: job.rows], y[: job.rows], [], []
    for seed in range(3):
        if runner in ("skdeep", "sklearn"):
            train = whole_fit(skdeep_model if runner == "skdeep" else sklearn_model, job, X, y, seed)
        else:
            train = bare_loop(
                importlib.import_module("peer_" + runner.partition("-")[0]), "bf16" in runner, job, X, y, seed
            )
        if seed == 0 and runner.startswith(("jax", "skdeep")):
            train()  # compiles
        start = time.perf_counter()
        weights = train()
        seconds.append(time.perf_counter() - start)
        qualities.append(job.quality(weights, X_test, y_test))
    return len(y) * job.epochs / min(seconds), float(np.mean(qualities))


def compare(jobs, avx2=False):
    print(
        "| Case | skdeep | scikit-learn | Fastest peer | Lead | Quality: ours, median peer's |\n" + "| --- " * 6 + "|"
    )
    leads = []
    for name, job in jobs.items():
        results = {}
        for runner in runners(job, avx2):
            command, variables = (
                [sys.executable, __file__, runner, json.dumps(job)],
                os.environ | (AVX2 if avx2 else {}),
            )
            results[runner] = json.loads(
                subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout
            )
        (rate, quality), fastest = results.pop("skdeep"), max(results, key=results.get)
        leads.append(rate / results[fastest][0])
        sklearn = f"{results['sklearn'][0] / 1e3:,.1f}" if "sklearn" in results else ""
        peer, usual = f"{results[fastest][0] / 1e3:,.1f} ({fastest})", np.median([q for _, q in results.values()])
        print(
            f"| {name} | {rate / 1e3:,.1f} | {sklearn} | {peer} | {leads[-1]:.2f}x | {quality:.3g}, {usual:.3g} |",
            flush=True,
        )
    print(f"\nThousands of rows a second. Geometric mean of the leads: {np.exp(np.log(leads).mean()):.2f}x")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Job(*json.loads(sys.argv[2])))))
