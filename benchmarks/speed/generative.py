"""Sampling, imputation, likelihood, recall and the rarer learning rules, beside the same recipes in PyTorch."""

import itertools
from functools import partial

import numpy as np
import torch
from data import load
from torch.nn import functional
from usage import best, table

import skdeep

STEPS, BATCH = 200, 100


def coins(chances):
    return (torch.rand_like(chances) < chances).float()


class Machine:
    """A fitted RBM's chains."""

    def __init__(self, rbm):
        self.W, self.a, self.c = map(torch.tensor, (rbm.components_.T, rbm.intercept_visible_, rbm.intercept_hidden_))

    def visible_means(self, v):
        return torch.addmm(self.a, coins(torch.addmm(self.c, v, self.W).sigmoid_()), self.W.T).sigmoid_()

    def sample(self, n):
        v = torch.zeros(n, len(self.a))
        for _ in range(STEPS):
            v = coins(self.visible_means(v))

    def impute(self, X):
        v, is_free, total = (X := torch.tensor(X)).nan_to_num(), X.isnan(), 0
        for step in range(-STEPS // 10, STEPS):
            means = self.visible_means(v)
            v, total = torch.where(is_free, coins(means), X), (total + means) * (step >= 0)
        return torch.where(is_free, total / STEPS, X)

    def log_weights(self, base, n_chains):
        """Of annealed importance sampling."""
        v, shift, total = coins(base.sigmoid().expand(n_chains, -1)), self.a - base, 0
        for before, beta in itertools.pairwise(np.linspace(0, 1, 5 * STEPS + 1)):
            z = torch.addmm(self.c, v, self.W)
            h = coins((before * z).sigmoid_())
            total += (beta - before) * ((z * h).sum(1) + v @ shift)
            v = coins(torch.addmm(base + beta * shift, h, self.W.T, alpha=beta).sigmoid_())
        return total


def recall(weights, X):
    """The unit that lowers the energy most flips, in every row that has one."""
    weights, states = torch.tensor(weights), torch.tensor(X, dtype=torch.float64) * 2 - 1
    rows, fields = torch.arange(len(states)), states @ weights
    while len(rows):
        lowest, units = (states[rows] * fields).min(1)
        going = lowest < -1e-9
        rows, units, fields = rows[going], units[going], fields[going]
        states[rows, units] *= -1
        fields.addcmul_(2 * states[rows, units, None], weights[units])
    return states.numpy() > 0


def up_down(X, y, sizes):
    """An epoch of wake-sleep under an RBM with labels, which takes three Gibbs steps."""
    X, labels, (first, top) = torch.tensor(X), functional.one_hot(torch.tensor(y)).float(), sizes
    up, down, rbm = (
        torch.nn.Linear(X.shape[1], first),
        torch.nn.Linear(first, X.shape[1]),
        torch.nn.Linear(first + 10, top),
    )
    bias = torch.zeros(first + 10)
    parameters = [*up.parameters(), *down.parameters(), *rbm.parameters(), bias]
    adam = torch.optim.Adam(parameters, fused=True)
    with torch.no_grad():
        for rows in torch.randperm(len(y)).split(BATCH):
            wake = coins(up(x := X[rows]).sigmoid_())
            h = rbm(v := torch.hstack([wake, labels[rows]])).sigmoid_()
            fields, label_weights = torch.addmm(rbm.bias, wake, rbm.weight[:, :first].T), rbm.weight[:, first:].T
            logits = functional.softplus(fields[:, None] + label_weights).sum(2) + bias[first:]
            means = (fields + label_weights[torch.multinomial(logits.softmax(1), 1)[:, 0]]).sigmoid_()
            for _ in range(3):
                z = torch.addmm(bias, coins(means), rbm.weight)
                guesses = functional.one_hot(torch.multinomial(z[:, first:].softmax(1), 1)[:, 0], 10)
                means = rbm(model := torch.hstack([sleep := coins(z[:, :first].sigmoid()), guesses])).sigmoid_()
            dream = down(sleep).sigmoid_()
            for layer, source, target in (down, wake, x), (up, dream, sleep):
                errors = layer(source).sigmoid_() - target
                layer.weight.grad, layer.bias.grad = errors.T @ source, errors.sum(0)
            rbm.weight.grad, rbm.bias.grad, bias.grad = (
                means.T @ model - h.T @ v,
                (means - h).sum(0),
                (model - v).sum(0),
            )
            adam.step()


def stack(X, y, sizes):
    """An epoch in which each module learns from its own error, and then each one's closed-form outputs."""
    X, y, nn = torch.tensor(X), torch.tensor(y), torch.nn
    wanted = functional.one_hot(y) - 0.1
    modules = [
        (nn.Linear(X.shape[1] + 10 * n, size), nn.Linear(size, 10), nn.Linear(10, 10)) for n, size in enumerate(sizes)
    ]
    adam = torch.optim.Adam(nn.ModuleList(sum(modules, ())).parameters(), fused=True)
    for rows in torch.randperm(len(y)).split(BATCH):
        x, below, loss = X[rows], 0, 0
        for hidden, output, calibration in modules:
            own = output(hidden(x).relu()) + below
            below = own.detach()
            loss += functional.mse_loss(own, wanted[rows]) + functional.cross_entropy(calibration(below), y[rows])
            x = torch.hstack([x, below])
        adam.zero_grad()
        loss.backward()
        adam.step()
    below = 0
    with torch.no_grad():
        for hidden, _, _ in modules:
            h = functional.pad(hidden(X).relu(), (0, 1), value=1).double()
            solution = torch.linalg.solve(
                h.T @ h + 1e-5 * len(h) * torch.eye(h.shape[1]), h.T @ (wanted - below).double()
            )
            X = torch.hstack([X, below := below + (h @ solution).float()])


def cases():
    X, y, *_ = load("mnist")
    X, y, rng = (X[:5000] > 0.5).astype("f4"), y[:5000], np.random.default_rng(0)
    rbm = skdeep.RBMTransformer(500, max_iter=3, random_state=0).fit(X)
    machine, gappy = Machine(rbm), np.where(rng.random(X[:200].shape) < 0.2, np.nan, X[:200])
    for n in 10, 500:
        yield f"`sample`, {n} rows", partial(rbm.sample, n, n_steps=STEPS), partial(machine.sample, n)
    for rows in gappy[:10], gappy:
        yield f"`impute`, {len(rows)} rows", partial(rbm.impute, rows, n_steps=STEPS), partial(machine.impute, rows)
    base = torch.tensor(X.mean(axis=0)).logit(1e-3)
    yield (
        "`log_likelihood`",
        partial(rbm.log_likelihood, X[:100], n_steps=5 * STEPS),
        partial(machine.log_weights, base, 100),
    )

    plain = {"batch_size": BATCH, "max_iter": 1, "early_stopping": False, "corruption": 0.0, "dropout": 0.0}
    dbn = skdeep.DBNClassifier((500, 1000), finetune="up_down", pretrain_iter=1, warm_start=True, **plain).fit(X, y)
    yield "Up-down", partial(dbn.fit, X, y), partial(up_down, X, y, (500, 1000))
    stacking = skdeep.DeepStackingClassifier(sizes := (500, 500, 500), **plain)
    yield "Deep stacking", partial(stacking.fit, X, y), partial(stack, X, y, sizes)

    hopfield = skdeep.HopfieldNetwork().fit(X[:50])
    noisy = abs(X[:50].repeat(10, axis=0) - (rng.random((500, X.shape[1])) < 0.1)).astype("f4")
    yield "Hopfield recall, 500 rows", partial(hopfield.transform, noisy), partial(recall, hopfield.weights_, noisy)


def compare():
    table("Case", "skdeep (s)", "PyTorch (s)", "Lead")
    for name, *functions in cases():
        ours, theirs = (best(function, repeat=2) for function in functions)
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x |", flush=True)
