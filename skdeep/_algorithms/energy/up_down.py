"""The up-down algorithm: wake-sleep under an RBM that also sees the label (Hinton, Osindero and Teh, 2006)."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from skdeep._algorithms.arithmetic import add, apply, copy, multiply, subtract
from skdeep._algorithms.backprop import Backprop
from skdeep._algorithms.energy.contrastive import ContrastiveUpdate, alternate
from skdeep._algorithms.energy.units import Units
from skdeep._algorithms.layers import Dense
from skdeep._algorithms.sinks import GradientSink, Updater
from skdeep._backends import Activation, Array, Batch, Distribution, Epilogue, Epoch, Operations, Optimiser, Parameter


class DirectedLayer(NamedTuple):
    """Directed connections into a layer of stochastic units."""

    weights: Parameter
    bias: Parameter
    units: Units = Units()

    def infer(self, ops: Operations, x: Array, draw: bool) -> Array:
        out = ops.buffer(len(x), self.weights.value.shape[1])
        self.units.infer(ops, partial(ops.forward, x, self.weights.value), self.bias.value, out, out if draw else None)
        return out

    def learn(self, ops: Operations, x: Array, target: Array, weights: Array, optimiser: Optimiser) -> None:
        """The delta rule."""
        errors = self.infer(ops, x, draw=False)
        multiply(ops, subtract(ops, errors, target, errors), weights, errors)
        Dense(self.weights, self.bias).backward(ops, x, errors, None, Updater(optimiser))


class LabelPosterior(NamedTuple):
    """A layer that gives the logits of an RBM's label units from its other visible units, summing out the hidden."""

    #: From the other visible units to the hidden units' fields.
    hidden: Dense
    #: Label units by hidden units.
    label_weights: Parameter
    label_bias: Parameter

    @property
    def width(self) -> int:
        return len(self.label_weights.value)

    def forward(self, ops: Operations, x: Batch, out: Array, derivative: Array | None = None) -> Array:
        return self.logits(ops, self.fields(ops, x), out)

    def backward(self, ops: Operations, x: Batch, d: Array, below: Array | None, sink: GradientSink) -> None:
        """Only passes the error signal on. A logit's slope is what its label adds to each hidden unit's mean."""
        fields = self.fields(ops, x)
        without, signal = apply(ops, fields, Epilogue(Activation.LOGISTIC)), ops.constant(np.zeros(fields.shape))
        for label, weights in enumerate(self.label_weights.value):
            gains = subtract(ops, apply(ops, fields, Epilogue(Activation.LOGISTIC, weights[None])), without)
            signal = add(ops, signal, multiply(ops, gains, d[:, label : label + 1], gains), gains)
        if below is not None:
            self.hidden.propagate(ops, signal, below)

    def fields(self, ops: Operations, x: Array) -> Array:
        return self.hidden.forward(ops, x, ops.buffer(len(x), self.hidden.width))

    def logits(self, ops: Operations, fields: Array, out: Array) -> Array:
        turned_on = ops.constant(np.ones(out.shape))
        ops.log_partition_change(fields, turned_on, self.label_weights.value, Distribution.BERNOULLI, out)
        return add(ops, out, self.label_bias.value, out)


def generate(generative: Sequence[DirectedLayer], draw_last: bool, ops: Operations, top: Array) -> list[Array]:
    """The states of each layer, from the bottom up to `top`."""
    states = [top]
    for depth, layer in reversed(list(enumerate(generative))):
        states.insert(0, layer.infer(ops, states[0], draw=depth > 0 or draw_last))
    return states


def label_units(codes: Array, width: int) -> Array:
    """The states of the label units, for a column of class numbers. Two classes share one unit."""
    return (codes == (np.arange(width) if width > 1 else [1])).astype(np.float32)


class WakeSleep(Backprop):
    """The network's last layer is a view of the top RBM, and its loss is only watched."""

    def __init__(self, *network: Any, generative: Sequence[DirectedLayer], contrast: ContrastiveUpdate, k: int) -> None:
        super().__init__(*network)
        self.generative, self.contrast, self.k = generative, contrast, k
        self.labels = np.empty((self.inputs.table.shape[0], self.layers[-1].width), np.float32)
        self.recognition = [DirectedLayer(layer.weights, layer.bias) for layer in cast(list[Dense], self.layers[:-1])]

    def extend(self, epoch: Epoch) -> Epoch:
        self.labels[...] = label_units(cast(Array, self.objective.targets), self.labels.shape[1])
        return epoch

    def learn(self, optimiser: Optimiser, ops: Operations, n: int) -> None:
        inputs, top, head = self.inputs, self.contrast.rbm, cast(LabelPosterior, self.layers[-1])
        weights = inputs.batch_weights(ops, n)

        wake = [inputs.gather(ops, ops.buffer(n, inputs.width))]
        for layer in self.recognition:
            wake.append(layer.infer(ops, wake[-1], draw=True))

        (v, h), split = self.contrast.buffers(ops, n), wake[-1].shape[1]
        copy(ops, wake[-1], v[:n, :split])
        ops.gather(self.labels, labels := v[:n, split:])
        fields = head.fields(ops, wake[-1])
        top.hidden.infer(ops, partial(ops.forward, labels, head.label_weights.value), fields, h[:n])

        # The chains' first move draws the label given the features alone. Given the hidden units, it would hardly move.
        logits, guesses = head.logits(ops, fields, ops.buffer(*labels.shape)), ops.buffer(*labels.shape)
        self.record_loss(ops, logits, self.targets(ops, n), weights, ops.buffer(*labels.shape))
        ops.group_softmax(logits, [labels.shape[1]], guesses, guesses)
        states = ops.buffer(n, top.shape[1])
        top.hidden.infer(ops, partial(ops.forward, guesses, head.label_weights.value), fields, states, states)
        alternate(top, self.k, ops, states, v[n:-1], h[n:-1])

        sleep = generate(self.generative, False, ops, v[n:-1, :split])
        for depth, (recognition, generative) in enumerate(zip(self.recognition, self.generative, strict=True)):
            generative.learn(ops, wake[depth + 1], wake[depth], weights, optimiser)
            recognition.learn(ops, sleep[depth], sleep[depth + 1], weights, optimiser)
        self.contrast.learn(ops, v, h, weights)
