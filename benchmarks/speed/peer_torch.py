"""Bare training loops in PyTorch, with its fused Adam."""

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional

array = torch.as_tensor
_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "logistic": torch.sigmoid, "identity": lambda z: z}
_LOSSES = {
    "softmax": functional.cross_entropy,
    "sigmoid": lambda z, y: functional.binary_cross_entropy_with_logits(z, y, reduction="sum") / len(z),
    "squared": lambda z, y: functional.mse_loss(z, y, reduction="sum") / (2 * len(z)),
}


def table(X):
    return X if sparse.issparse(X) else array(X)


def layer_output(X, W, b, activation):
    if not sparse.issparse(X):
        return _ACTIVATIONS[activation](torch.addmm(b, X, W))
    indices, starts, values = map(array, (X.indices, X.indptr[:-1], X.data))
    return _ACTIVATIONS[activation](
        functional.embedding_bag(indices, W, starts, mode="sum", per_sample_weights=values) + b
    )


def backprop(layers, X, y, batches, activations, loss, dropout, bfloat16):
    layers = [[array.detach().clone().requires_grad_() for array in layer] for layer in layers]
    adam = torch.optim.Adam([array for layer in layers for array in layer], fused=True)
    for rows in np.asarray(batches) if sparse.issparse(X) else batches:
        adam.zero_grad()
        with torch.autocast("cpu", enabled=bfloat16):
            x = X[rows]
            for depth, (layer, activation) in enumerate(zip(layers, activations, strict=True)):
                x = layer_output(functional.dropout(x, dropout) if depth and dropout else x, *layer, activation)
            value = _LOSSES[loss](x, y[rows])
        value.backward()
        adam.step()
    return [[array.detach() for array in layer] for layer in layers]


def rbm(W, a, c, X, batches, rate, persistent):
    W, a, c, n = W.clone(), a.clone(), c.clone(), batches.shape[1]
    state = torch.zeros(n, len(c))
    for rows in batches:
        v = X[rows]
        h = torch.addmm(c, v, W).sigmoid_()
        state = state if persistent else (torch.rand_like(h) < h).float()
        v_model = (torch.rand_like(v) < torch.addmm(a, state, W.T).sigmoid_()).float()
        h_model = torch.addmm(c, v_model, W).sigmoid_()
        W.addmm_(v.T, h, alpha=rate / n).addmm_(v_model.T, h_model, alpha=-rate / n)
        a.add_((v - v_model).mean(0), alpha=rate)
        c.add_((h - h_model).mean(0), alpha=rate)
        state = (torch.rand_like(h) < h_model).float() if persistent else None
    return W, a, c
