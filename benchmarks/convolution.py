"""ConvNetClassifier's default accuracy, and its training rate beside the same network in PyTorch and JAX.

    python benchmarks/convolution.py accuracy rate

Each peer runs a bare loop, in a process of its own, in float32 and, if the processor has it, in bfloat16.
"""

import json
import subprocess
import sys
import time

import images
import numpy as np

ROWS, BATCH, EPOCHS = 6400, 128, 2
#: Each is the side and channels of an image, the filters of each layer, and the side of a filter.
NETWORKS = {
    "28x28, 32-64 of 3x3": (28, 1, (32, 64), 3),
    "28x28, 6-16 of 5x5": (28, 1, (6, 16), 5),
    "32x32x3, 32-64-128 of 3x3": (32, 3, (32, 64, 128), 3),
}


def accuracy():
    from skdeep import ConvNetClassifier

    print("| Data | Test error | Epochs | Seconds |\n| --- | --- | --- | --- |")
    ConvNetClassifier(max_iter=1).fit(np.eye(64), np.arange(64) % 3)  # compiles
    for name in "mnist", "fashion":
        (X, y, X_test, y_test), errors, seconds = images.load(name), [], []
        for seed in range(3):
            start, model = time.perf_counter(), ConvNetClassifier(random_state=seed).fit(X, y)
            seconds.append(time.perf_counter() - start)
            errors.append(1 - model.score(X_test, y_test))
        listed = ", ".join(f"{error:.2%}" for error in errors)
        print(
            f"| {name} | {np.median(errors):.2%} ({listed}) | {model.n_iter_} | {np.median(seconds):.0f} |", flush=True
        )


def with_skdeep(X, y, filters, kernel, bfloat16):
    from skdeep import ConvNetClassifier

    plain = {"dropout": 0, "label_smoothing": 0, "alpha": 0, "schedule": "constant", "learning_rate": 1e-3}
    plain["early_stopping"] = False
    model = ConvNetClassifier(n_filters=filters, kernel_size=kernel, batch_size=BATCH, max_iter=EPOCHS, **plain)
    return lambda: model.fit(X, y).predict


def with_torch(X, y, filters, kernel, bfloat16):
    import torch
    from torch import nn

    def train():
        layers = [(nn.LazyConv2d(n, kernel, padding="same"), nn.MaxPool2d(2), nn.ReLU()) for n in filters]
        net = nn.Sequential(*sum(layers, ()), nn.Flatten(), nn.LazyLinear(256), nn.ReLU(), nn.Linear(256, 10))
        rows, labels = torch.as_tensor(X), torch.as_tensor(y)
        net(rows[:1].permute(0, 3, 1, 2))
        adam = torch.optim.Adam(net.to(memory_format=torch.channels_last).parameters(), fused=True)
        for batch in torch.as_tensor(batches()):
            adam.zero_grad()
            with torch.autocast("cpu", enabled=bfloat16):
                loss = nn.functional.cross_entropy(net(rows[batch].permute(0, 3, 1, 2)), labels[batch])
            loss.backward()
            adam.step()
        return lambda X: net(torch.as_tensor(X).permute(0, 3, 1, 2)).argmax(1).numpy()

    return train


def with_jax(X, y, filters, kernel, bfloat16):
    import jax
    import optax

    adam, dtype, rng = optax.adam(1e-3), "bfloat16" if bfloat16 else "float32", np.random.default_rng(0)
    shapes = [(kernel, kernel, a, b) for a, b in zip((X.shape[3], *filters), filters, strict=False)]
    shapes += [((X.shape[1] >> len(filters)) ** 2 * filters[-1], 256), (256, 10)]
    start = [(np.float32(rng.normal(0, np.prod(s[:-1]) ** -0.5, s)), np.zeros(s[-1], "f4")) for s in shapes]

    def logits(layers, x):
        *convolutions, (W, b), (V, c) = jax.tree.map(lambda array: array.astype(dtype), layers)
        for weights, bias in convolutions:
            x = jax.lax.conv_general_dilated(
                x.astype(dtype), weights, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu(x.reshape(len(x), x.shape[1] // 2, 2, -1, 2, len(bias)).max(axis=(2, 4)) + bias)
        return (jax.nn.relu(x.reshape(len(x), -1) @ W + b) @ V + c).astype("f4")

    @jax.jit  # a step at a time, since convolutions within a scan are far slower on a CPU
    def step(layers, state, x, y):
        gradient = jax.grad(lambda p: optax.softmax_cross_entropy_with_integer_labels(logits(p, x), y).mean())(layers)
        updates, state = adam.update(gradient, state)
        return optax.apply_updates(layers, updates), state

    def train():
        layers, state = start, adam.init(start)
        for batch in batches():
            layers, state = step(layers, state, X[batch], y[batch])
        jax.block_until_ready(layers)
        return lambda X: logits(layers, X).argmax(1)

    return train


def batches():
    return np.concatenate([np.random.default_rng(n).permutation(ROWS) for n in range(EPOCHS)]).reshape(-1, BATCH)


def measure(runner, network):
    """Images a second in the faster of two runs, the first of which may compile, and the held-out error."""
    (side, channels, filters, kernel), (X, y, _, _) = NETWORKS[network], images.load("fashion")
    X, margin = X[: ROWS + 2000].reshape(-1, 28, 28, 1), (side - 28) // 2
    X = np.pad(X, [(0, 0), (margin, margin), (margin, margin), (0, 0)]).repeat(channels, axis=3)
    library = {"skdeep": with_skdeep, "torch": with_torch, "jax": with_jax}[runner.partition("-")[0]]
    train, seconds = library(X[:ROWS], y[:ROWS], filters, kernel, "bf16" in runner), []
    for _ in range(2):
        start, predict = time.perf_counter(), train()
        seconds.append(time.perf_counter() - start)
    return ROWS * EPOCHS / min(seconds), float(np.mean(predict(X[ROWS:]) != y[ROWS : len(X)]))


def rate():
    from skdeep._backends.cpu.host import FEATURES

    runners = ["skdeep", "torch", "jax", *["torch-bf16", "jax-bf16"] * ("+avx512bf16" in FEATURES)]
    print(f"| Network | {' | '.join(runners)} | Lead |\n" + "| --- " * (len(runners) + 2) + "|")
    for network in NETWORKS:
        commands = [[sys.executable, __file__, "--measure", runner, network] for runner in runners]
        ours, *peers = results = [json.loads(subprocess.check_output(command)) for command in commands]
        cells = " | ".join(f"{speed / 1e3:.1f} ({error:.1%})" for speed, error in results)
        print(f"| {network} | {cells} | {ours[0] / max(peers)[0]:.2f}x |", flush=True)
    print("\nThousands of images a second, and the held-out error.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        for section in sys.argv[1:] or ["accuracy", "rate"]:
            {"accuracy": accuracy, "rate": rate}[section]()
