"""One training job, as each library runs it. Each returns the function to time, which returns NumPy weights."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn import neural_network

RBM_RATE = 0.05


class Job(NamedTuple):
    #: "classifier", "regressor", "rbm", "autoencoder" or "dbn". The last two pre-train each layer for `epochs` too.
    kind: str
    data: str
    hidden: tuple
    batch: int
    epochs: int
    activation: str = "relu"
    dropout: float = 0.0
    rows: int | None = None

    def activations(self):
        hidden = (self.activation,) * (len(self.hidden) - 1)
        return (*hidden, "identity") * 2 if self.kind == "autoencoder" else (*hidden, self.activation, "identity")

    def quality(self, weights, X, y):
        """On held-out rows; nearer zero is better."""
        if self.kind == "rbm":
            judge = neural_network.BernoulliRBM(self.hidden[0], random_state=0)
            judge.components_, judge.intercept_visible_, judge.intercept_hidden_ = weights[0].T, *weights[1:]
            return judge.score_samples((X > 0.5).astype("f4")).mean()
        z, functions = X, {"relu": lambda z: z.clip(0), "tanh": np.tanh, "logistic": expit, "identity": np.asarray}
        for (W, b), activation in zip(weights, self.activations(), strict=True):
            z = functions[activation](z @ W + b)
        if self.kind == "autoencoder":
            return ((expit(z) - X) ** 2).sum(axis=1).mean()
        return np.sqrt(np.mean((z - y) ** 2)) if self.kind == "regressor" else np.mean(z.argmax(axis=1) != y)


def skdeep_model(job):
    import skdeep

    plain = {
        "batch_size": job.batch,
        "max_iter": job.epochs,
        "schedule": "constant",
        "alpha": 0.0,
        "preprocessing": None,
    }
    rbm = skdeep.RBMTransformer(
        job.hidden[0], algorithm="pcd" if job.kind == "rbm" else "cd", learning_rate=RBM_RATE, momentum=0.0, **plain
    )
    plain |= {"activation": job.activation, "learning_rate": 1e-3, "dropout": job.dropout, "early_stopping": False}
    rbm.set_params(visible="bernoulli", centered=False)
    if job.kind == "rbm":
        return rbm
    if job.kind == "autoencoder":
        return skdeep.StackedAutoencoder(
            job.hidden[-1], hidden_layer_sizes=job.hidden[:-1], pretrain_iter=job.epochs, corruption=0.0, **plain
        )
    if job.kind == "dbn":
        return skdeep.DBNClassifier(job.hidden, pretrainer=rbm, label_smoothing=0.0, **plain)
    return getattr(skdeep, f"DeepMLP{job.kind.title()}")(job.hidden, numeric_embedding=None, n_members=1, **plain)


def sklearn_model(job):
    if job.kind == "rbm":
        return neural_network.BernoulliRBM(
            job.hidden[0], learning_rate=RBM_RATE, batch_size=job.batch, n_iter=job.epochs
        )
    settings = {"alpha": 0.0, "batch_size": job.batch, "max_iter": job.epochs, "n_iter_no_change": job.epochs}
    return getattr(neural_network, f"MLP{job.kind.title()}")(
        hidden_layer_sizes=job.hidden, activation=job.activation, **settings
    )


def whole_fit(make_model, job, X, y, seed):
    def train():
        model = make_model(job).set_params(random_state=seed).fit(X, y.ravel())
        if job.kind == "rbm":
            return model.components_.T, model.intercept_visible_, model.intercept_hidden_
        return list(zip(model.coefs_, model.intercepts_, strict=True))

    return train


def bare_loop(peer, bfloat16, job, X, y, seed):
    """The data, the shuffles and the first weights are ready before the clock starts."""
    rng, n, widths = np.random.default_rng(seed), len(y), [X.shape[1], *job.hidden]
    batches = peer.array(
        np.concatenate([rng.permutation(n)[: n - n % job.batch] for _ in range(job.epochs)]).reshape(-1, job.batch)
    )

    def start(shape, std=None):
        W = rng.normal(0, std or shape[0] ** -0.5, shape)
        return [peer.array(array.astype("f4")) for array in (W, np.zeros(shape[1]))]

    shapes, activations = list(itertools.pairwise(widths)), job.activations()
    encoders = [start(shape, 0.01 if job.kind in ("rbm", "dbn") else None) for shape in shapes]
    decoders = [start(shape[::-1]) for shape in shapes]
    head = start((widths[-1], 1 if job.kind == "regressor" else y.max() + 1))
    X, y = peer.table(X), peer.array(y)

    def backprop(layers, X, y, activations, loss):
        return peer.backprop(layers, X, y, batches, activations, loss, job.dropout, bfloat16)

    def train():
        below, up, down = X, list(encoders), list(decoders)
        for depth in range(len(up) if job.kind in ("rbm", "dbn", "autoencoder") else 0):
            below = peer.layer_output(below, *up[depth - 1], activations[depth - 1]) if depth else X
            if job.kind == "autoencoder":
                pair = activations[depth], "identity"
                up[depth], down[depth] = backprop(
                    [up[depth], down[depth]], below, below, pair, "squared" if depth else "sigmoid"
                )
            else:
                W, a, c = peer.rbm(
                    up[depth][0], down[depth][1], up[depth][1], below, batches, RBM_RATE, job.kind == "rbm"
                )
                up[depth] = [W, c]
        if job.kind == "rbm":
            return [np.asarray(array) for array in (W, a, c)]
        if job.kind == "autoencoder":
            layers = backprop(up + down[::-1], X, X, activations, "sigmoid")
        else:
            layers = backprop([*up, head], X, y, activations, "squared" if job.kind == "regressor" else "softmax")
        return [[np.asarray(array) for array in layer] for layer in layers]

    return train
