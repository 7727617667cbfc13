"""Bare training loops in JAX, each compiled whole as one scan."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from scipy import sparse

array = jnp.asarray
_ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "logistic": jax.nn.sigmoid, "identity": lambda z: z}
_LOSSES = {
    "softmax": optax.softmax_cross_entropy_with_integer_labels,
    "sigmoid": optax.sigmoid_binary_cross_entropy,
    "squared": optax.l2_loss,
}


def table(X):
    return array(X.toarray() if sparse.issparse(X) else X)


@partial(jax.jit, static_argnames=["activation", "dtype"])
def layer_output(X, W, b, activation, dtype=jnp.float32):
    return _ACTIVATIONS[activation](jnp.dot(X.astype(dtype), W.astype(dtype), preferred_element_type=jnp.float32) + b)


@partial(jax.jit, static_argnames=["activations", "loss", "dropout", "bfloat16"])
def backprop(layers, X, y, batches, activations, loss, dropout, bfloat16):
    adam = optax.adam(1e-3)

    def mean_loss(layers, rows, keys):
        x = X[rows]
        for depth, (layer, activation) in enumerate(zip(layers, activations, strict=True)):
            if depth and dropout:
                x = x * jax.random.bernoulli(keys[depth], 1 - dropout, x.shape) / (1 - dropout)
            x = layer_output(x, *layer, activation, jnp.bfloat16 if bfloat16 else jnp.float32)
        return _LOSSES[loss](x, y[rows]).sum() / len(rows)

    def step(carry, batch):
        updates, state = adam.update(jax.grad(mean_loss)(carry[0], *batch), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    keys = jax.random.split(jax.random.key(0), (len(batches), len(layers)))
    return jax.lax.scan(step, (layers, adam.init(layers)), (batches, keys))[0][0]


@partial(jax.jit, static_argnames=["rate", "persistent"])
def rbm(W, a, c, X, batches, rate, persistent):
    def step(carry, batch):
        (W, a, c, state), (rows, keys) = carry, batch
        v = X[rows]
        h = jax.nn.sigmoid(v @ W + c)
        state = state if persistent else jax.random.bernoulli(keys[0], h).astype("f4")
        v_model = jax.random.bernoulli(keys[1], jax.nn.sigmoid(state @ W.T + a)).astype("f4")
        h_model = jax.nn.sigmoid(v_model @ W + c)
        state = jax.random.bernoulli(keys[0], h_model).astype("f4") if persistent else state
        W += rate / len(rows) * (v.T @ h - v_model.T @ h_model)
        return (W, a + rate * (v - v_model).mean(0), c + rate * (h - h_model).mean(0), state), None

    keys = jax.random.split(jax.random.key(0), (len(batches), 2))
    return jax.lax.scan(step, (W, a, c, jnp.zeros((batches.shape[1], len(c)))), (batches, keys))[0][:3]
