"""The stacked autoencoder."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import clone

from skdeep._algorithms import BLOCK_CELLS, Dense, Head, Inputs, Layer, Objective, outputs
from skdeep._algorithms.completion import MEMORY_ROWS, CodeDistribution, complete, favour_surer, measure_codes
from skdeep._algorithms.normal import Normal, conditional_moments, fit_normal, update_normal
from skdeep._algorithms.penalties import Penalised
from skdeep._backends import Activation, Array, Distribution, Loss
from skdeep._base import BaseDeepEstimator, FitArguments, Settings, check_codes, check_output
from skdeep._training import History, Job, Parameters, Plan, State, TrainingData, train
from skdeep._training.probes import evenly_spaced
from skdeep._utils import limits, parameters as p, versioned
from skdeep.energy import RBMTransformer
from skdeep.neural_network._base import ACTIVATIONS, BaseNetwork
from skdeep.neural_network._network import Network, dense_arrays
from skdeep.neural_network._pretraining import PRETRAINING_CURVES, copy_layers, pretrain
from skdeep.neural_network._selection.folds import split
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing._marginals import Marginals
from skdeep.preprocessing._tables.columns import Columns

#: The parameters that the one-layer autoencoders of pre-training take from the whole.
_SHARED = "corruption noise tied_weights solver momentum learning_rate schedule alpha batch_size"
#: Beyond this many columns, the linear model of `impute` would slow every fit.
_MOST_LINEAR_COLUMNS = 256
_FEWEST_LINEAR_ROWS = 20


@dataclass
class Autoencoder(Network):
    """The hidden sizes are the encoder's, the code's and then the decoder's, which mirror the encoder's."""

    tied: bool
    encoder_dropout: float

    @property
    def depth(self) -> int:
        """The number of layers in either half."""
        return len(self.hidden_sizes) // 2 + 1

    def feature_layers(self, parameters: Parameters) -> list[Layer]:
        return self.layers(parameters)[: self.depth]

    @property
    def _dense_names(self) -> list[str]:
        return [f"{half}{n}" for half in ("encoder", "decoder") for n in range(self.depth)]

    def _make_layers(self, parameters: Parameters) -> list[Layer]:
        names, layers = self.names, list[Layer]()
        dropouts = [*[self.encoder_dropout] * (self.depth - 1), 0.0, *[self.dropout] * (self.depth - 1), 0.0]
        for n, activation in enumerate([*self.activations, "identity"]):
            is_tied = self.tied and n >= self.depth
            weights, bias = parameters(f"{names[~n if is_tied else n]}.weights"), parameters(f"{names[n]}.bias")
            layers.append(Dense(weights, bias, Activation[activation.upper()], dropouts[n], is_tied))
        return layers


@versioned
@p.estimator
class StackedAutoencoder(BaseNetwork):
    """A deep autoencoder, trained a layer at a time and then as a whole. Its code is the features.

    Data in [0, 1] is reconstructed by logistic units under cross-entropy, and other data by linear
    units under squared error. ``coefs_`` holds the encoder's weights and then, unless they are
    tied, the decoder's.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import StackedAutoencoder
    >>> StackedAutoencoder(n_components=2).fit_transform(load_iris().data).shape
    (150, 2)
    """

    n_components: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "The width of the code. 'auto' is a quarter of the input's, from 2 to 128.",
        structural=True,
        kw_only=False,
    )
    hidden_layer_sizes: Any = p.parameter(
        (256,), p.WIDTHS, "The widths of the layers before the code. The decoder mirrors them.", structural=True
    )
    activation: str = p.parameter(
        "auto",
        ACTIVATIONS | p.AUTO,
        "The activation of the layers on either side of the code. 'auto' is logistic after RBMs, and otherwise relu.",
        structural=True,
    )
    code_activation: str = p.parameter(
        "auto",
        ACTIVATIONS | p.AUTO,
        "The code layer's activation. 'auto' is logistic under sparsity or contraction, which a linear code could "
        "dodge by shrinking, and otherwise identity.",
        structural=True,
    )
    pretrainer: str | None = p.parameter(
        "autoencoder",
        p.one_of("autoencoder", "rbm", None),
        "What each layer is first trained as. A stack of RBMs is unrolled into the encoder and the decoder. "
        "None starts from random weights.",
    )
    corruption: float | str = p.parameter(
        "auto",
        p.NON_NEGATIVE | p.AUTO,
        "For denoising: the share of each row's inputs that training zeroes, or the noise's standard deviation. "
        "For data in [0, 1], such as pixels, 'auto' rises from 0 at 64 columns to 0.2 at 144. It is otherwise 0.",
    )
    noise: str = p.parameter("masking", p.one_of("masking", "gaussian"), "The kind of corruption.")
    sparsity: float | None = p.parameter(None, p.FRACTION | p.NONE, "The mean that each code unit is drawn towards.")
    contraction: float = p.parameter(
        0.0,
        p.NON_NEGATIVE,
        "The cost of the squared norm of the code's derivative by the encoded row. It turns the encoder's dropout off.",
    )
    tied_weights: bool = p.parameter(
        False, p.BOOLEAN, "Whether the decoder uses the encoder's weights, transposed.", structural=True
    )
    pretrain_iter: int | str = p.parameter(
        "auto",
        p.NATURAL | p.AUTO,
        "Epochs of pre-training for each layer. 0 skips it. 'auto' is a quarter of the whole network's epochs.",
    )

    _attributes: ClassVar = PRETRAINING_CURVES

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: None = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model to the rows of X, each counted by its `sample_weight`. y is ignored.

        Early stopping validates on `X_val` or, without it, on rows of X that share no `groups` with the rest.
        """
        return self._fit(FitArguments(X, None, sample_weight, groups, X_val, None, sample_weight_val))

    def inverse_transform(self, X: Any) -> Array:
        """Return the rows that the codes X stand for, in the original units."""
        codes = check_codes(X, self._n_features_out)
        return self._decode(self._run(self._decoder(), codes), codes.dtype, named=False)

    def reconstruction_error(self, X: Any) -> Array:
        """Return the squared error of each cell of X, in the units that the preprocessing scales its column to.

        Outliers count in full, though the network sees them clipped. A missing number has no error of its own.
        A category's is that of its one-hot columns, and an unknown one costs at least as much as any other would.
        """
        (columns, dtype), layers = self._columns(X), self._feature_layers() + self._decoder()
        blocks = self.preprocessor_.encoder_.transform_blocks(columns)
        errors = [self.preprocessor_.encoder_.squared_errors(block, x, self._run(layers, x)) for block, x in blocks]
        return np.concatenate(errors, dtype=dtype)

    def score_samples(self, X: Any) -> Array:
        """Return each row's total `reconstruction_error`, negated: anomalies score low."""
        return -self.reconstruction_error(X).sum(axis=1)

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean of `score_samples`. It favours wide codes, so it cannot choose `n_components`."""
        return float(self.score_samples(X).mean(dtype=float))

    def impute(self, X: Any, *, n_steps: int = 200) -> Any:
        """Return a copy of X whose missing values are filled, given the rest of their row.

        A chain of `n_steps` draws codes that explain the known cells while staying among the training rows' codes.
        The mean of what they decode to is blended with a linear model's estimate. Integers and booleans are rounded.
        A row's result depends on no other row. `AutoencoderImputer` is more accurate.
        """
        p.check_arguments(n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        columns, _ = self._columns(X)
        return self.preprocessor_.encoder_.impute(X, columns, partial(self._complete, int(n_steps)))

    def _complete(self, n_steps: int, given: Array) -> Array:
        encoder, decoder = self.preprocessor_.encoder_, cast(list[Dense], self._decoder())
        normal = self._normal if self._normal and self._normal["n_rows"] >= _FEWEST_LINEAR_ROWS else None
        # Under a near-perfect reconstruction the chain would hardly move, and would seem sure of itself.
        codes, least = self._codes.copy(), 0.02 * normal["covariance"].diagonal().mean() if normal else 0
        codes["squared_errors"] = codes["squared_errors"].clip(least)
        means, variances = complete(self._backend(), decoder, codes, n_steps, given)
        if normal:
            used = np.s_[:, encoder.value_columns]
            linear = conditional_moments(normal, given[used])
            means[used], variances[used] = favour_surer((means[used], variances[used]), linear)
        return self._marginals.match_means(encoder, means, variances)

    def _check_range(self, columns: Columns, first: bool) -> None:
        if not first and self._unit_range:
            self.preprocessor_.encoder_.check_near_unit_range(columns)

    def _resolve_defaults(self, data: TrainingData) -> Settings:
        return super()._resolve_defaults(data) | {
            "n_components": self._code_size(self._value("n_components", "auto")),
            "corruption": float(np.interp(self._n_inputs, [64, 144], [0, 0.2 * data.unit_range])),
            "activation": "logistic" if self.pretrainer == "rbm" else "relu",
            "code_activation": "logistic" if self.sparsity or self.contraction else "identity",
        }

    def _code_size(self, n_components: Any) -> int:
        return min(max(self._n_inputs // 4, 2), 128) if n_components == "auto" else n_components

    def _build_network(self, settings: Settings) -> Autoencoder:
        half, usual = settings["hidden_layer_sizes"], [settings["activation"]] * len(settings["hidden_layer_sizes"])
        sizes = self._n_inputs, [*half, self._code_size(settings["n_components"]), *reversed(half)], self._n_inputs
        # Contraction compares the codes of two nearby rows, and would take their different dropout for a steep code.
        dropouts = self.dropout, settings["tied_weights"], 0.0 if self.contraction else self.dropout
        return Autoencoder(*sizes, [*usual, settings["code_activation"], *usual], *dropouts)

    def _create_states(self, data: TrainingData, rng: np.random.Generator, plan: Plan) -> list[State]:
        (state,), network = super()._create_states(data, rng, plan), cast(Autoencoder, self._network)
        self._unit_range, weights, decoder = data.unit_range, state["weights"], network.names[: -network.depth - 1 : -1]
        self._marginals, self._normal = Marginals(), cast(Normal | None, None)
        wanted = self.pretrainer == "rbm" or (self.pretrainer and network.depth > 1)
        stack = [self._layer_model(network, level, plan) for level in range(network.depth) if wanted]
        # The decoder has no softmax, so the RBMs must not have one either.
        stack, layers = pretrain(stack, network, self.pretrain_iter, data._replace(one_hot=()), rng, plan)
        copy_layers(network, state, layers)
        self.pretraining_curves_ = [model.loss_curve_ for model in stack]
        for level, (name, model) in enumerate(zip(decoder, stack, strict=False)):
            if isinstance(model, RBMTransformer):
                variance = model._units()[0].std ** 2
                weights[f"{name}.weights"] = model.components_ * variance
                if not level or self.settings_["activation"] == "logistic":
                    weights[f"{name}.bias"] = model.intercept_visible_ * variance
            elif isinstance(model, StackedAutoencoder):
                weights |= dense_arrays(name, model.coefs_[-1], model.intercepts_[-1])
        for name in decoder if network.tied else ():
            del weights[f"{name}.weights"]
        return [state]

    def _layer_model(self, network: Autoencoder, level: int, plan: Plan) -> BaseDeepEstimator:
        width, activation, epochs = network.hidden_sizes[level], network.activations[level], max(1, plan.epochs // 4)
        is_code = level == network.depth - 1
        if self.pretrainer == "rbm":
            hidden = "gaussian" if is_code and activation == "identity" else "bernoulli"
            logistic_below = self.settings_["activation"] == "logistic" if level else self._unit_range
            visible = "bernoulli" if logistic_below else "gaussian"  # the units that the decoder has there
            return RBMTransformer(width, visible=visible, hidden=hidden, algorithm="cd", max_iter=epochs)
        names = _SHARED.split() + ["sparsity", "contraction"] * is_code
        shared = {name: self.settings_.get(name, getattr(self, name)) for name in names}
        return StackedAutoencoder(width, hidden_layer_sizes=(), code_activation=activation, max_iter=epochs, **shared)

    def _for_layer(self, width: int, activation: str, depth: int, is_final: bool) -> Self:
        """A clone to pre-train one layer."""
        return clone(self).set_params(n_components=width, hidden_layer_sizes=(), code_activation=activation)

    def _objective(self) -> Objective:
        corruption = self.settings_["corruption"]
        if self.noise == "masking" and corruption >= 1:
            raise ValueError(f"corruption must be below 1 under noise='masking'. Got {corruption}.")
        noise = Distribution.GAUSSIAN if self.noise == "gaussian" else Distribution.BERNOULLI
        return Objective([Head(Loss.SIGMOID if self._unit_range else Loss.SQUARED)], corruption=corruption, noise=noise)

    def _make_trainer(self, data: TrainingData) -> NetworkTrainer:
        if self.sparsity and self.settings_["code_activation"] not in ("logistic", "relu"):
            raise ValueError("sparsity needs a code that is never negative: code_activation='logistic' or 'relu'.")
        trainer = super()._make_trainer(data)
        rule = partial(Penalised, sparsity=self.sparsity, contraction=self.contraction)
        return replace(trainer, rule=rule) if self.sparsity or self.contraction else trainer

    def _train(self, data: TrainingData, plan: Plan, first: bool) -> History:
        """With no targets there is nothing to screen or blend, and one split serves early stopping."""
        if not data.incremental and self._value("early_stopping", data.validation is not None):
            fraction, seed = self._value("validation_fraction", 0.1), self._states[0]["seed"]
            data = data if data.validation else split(data, None, fraction, seed)
            plan = plan._replace(patience=self.n_iter_no_change if data.validation else None)
        return train(self._make_trainer(data), [Job(self._states[0], data)], plan)

    def _finish(self, data: TrainingData) -> None:
        """Note how the codes, the errors and the rows are distributed, for `impute`."""
        sample = evenly_spaced(data.rows, 2 * MEMORY_ROWS)[: BLOCK_CELLS * 16 // self._n_inputs + 1]
        rows, before = outputs(self._backend(), data.inputs, sample), data.incremental and self.loss_curve_
        codes = check_output(self._run(self._feature_layers(), rows))
        errors = check_output(self._run(self._decoder(), codes)) - rows
        self._codes: CodeDistribution = measure_codes(codes, errors, self._codes if before else None)
        if hasattr(self, "preprocessor_"):  # a layer that pre-trains has no columns
            encoder = self.preprocessor_.encoder_
            self._marginals = self._marginals.updated(encoder, data)
            if 0 < len(used := encoder.value_columns) <= _MOST_LINEAR_COLUMNS:
                known = encoder.restore_missing(rows)[:, used], data._replace(rows=sample).weights
                self._normal = update_normal(self._normal, *known) if before and self._normal else fit_normal(*known)

    def _decoder(self) -> list[Layer]:
        """The layers from the code to the output, with the output's activation."""
        *layers, last = self._member_layers()[0]
        layers.append(cast(Dense, last)._replace(activation=Activation.LOGISTIC) if self._unit_range else last)
        return layers[len(layers) // 2 :]

    def _run(self, layers: list[Layer], x: Array) -> Array:
        return outputs(self._backend(), Inputs(np.ascontiguousarray(x, np.float32), below=layers))
