"""The stacked autoencoder."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self, cast

import numpy as np

from skdeep._algorithms.backprop import Backprop, Head, Objective
from skdeep._algorithms.completion import MEMORY_ROWS, CodeDistribution, complete, measure_codes
from skdeep._algorithms.inference import BLOCK_CELLS, outputs
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense, Layer
from skdeep._algorithms.penalties import Penalised
from skdeep._backends.operations import Activation, Array, Distribution, Loss
from skdeep._training.plan import Plan
from skdeep._training.probes import evenly_spaced
from skdeep.estimators import cells, limits
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.columns import Columns
from skdeep.estimators.data import Data, FitArguments
from skdeep.estimators.network import ACTIVATIONS, Parameters
from skdeep.estimators.pretraining import Pretrained
from skdeep.estimators.rbm import RBMTransformer
from skdeep.estimators.storage import public
from skdeep.estimators.validation import check_output


@public
@p.estimator
class StackedAutoencoder(Pretrained):
    """A deep autoencoder, trained a layer at a time and then as a whole. Its code is the features.

    Data in [0, 1] is reconstructed by logistic units under cross-entropy, and other data by linear
    units under squared error. ``coefs_`` holds the encoder's weights and then, unless they are
    tied, the decoder's.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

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
        "For denoising: the share of each training row's inputs that are zeroed, or the deviation of the noise. "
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

    __metadata_request__fit = {"groups": True, "X_val": True, "sample_weight_val": True}  # noqa: RUF012

    def fit(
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
        return self._fit(FitArguments(X, None, sample_weight), FitArguments(X_val, None, sample_weight_val), groups)

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Make one minibatched pass over X, at a constant rate. Only the first call pre-trains. y is ignored."""
        return self._fit(FitArguments(X, None, sample_weight), incremental=True)

    def inverse_transform(self, X: Any) -> Array:
        """Return the rows that the codes X stand for, in the original units."""
        return self._decode(X, partial(self._run, self._decoder()))

    def reconstruction_error(self, X: Any) -> Array:
        """Return the squared error of each cell of X, in the units that the preprocessing scales its column to.

        Outliers count in full, though the network sees them squashed. A missing number has no error of its own.
        A category's is that of its one-hot columns, and an unknown one costs at least as much as any other would.
        """
        (columns, dtype), layers = self._columns(X), self._encoder() + self._decoder()
        blocks = cells.blocks(self.preprocessor_, columns)
        errors = [cells.squared_errors(self.preprocessor_, block, x, self._run(layers, x)) for block, x in blocks]
        return np.concatenate(errors, dtype=dtype)

    def score_samples(self, X: Any) -> Array:
        """Return each row's total `reconstruction_error`, negated: anomalies score low."""
        return -self.reconstruction_error(X).sum(axis=1)

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean of `score_samples`. It favours wide codes, so it cannot choose `n_components`."""
        return float(self.score_samples(X).mean(dtype=float))

    def impute(self, X: Any, *, n_steps: int = 200) -> Any:
        """Return a copy of X whose missing cells are filled, given the rest of their row.

        They are the mean of what is decoded from codes that explain the known cells while staying among the training
        rows' codes. A chain of `n_steps` draws those codes. Integers and booleans are rounded. A row's result
        depends on no other row.
        """
        p.check_arguments(n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        (columns, _), decoder = self._columns(X), cast(list[Dense], self._decoder())
        return cells.impute(
            self.preprocessor_, X, columns, partial(complete, self._backend(), decoder, self._spread, int(n_steps))
        )

    def _run(self, layers: list[Layer], x: Array) -> Array:
        return outputs(self._backend(), Inputs(x, below=layers))

    def _check_range(self, columns: Columns, first: bool) -> None:
        if not first and self._unit_range:
            self.preprocessor_._check_near_unit_range(columns)

    def _widths(self, n_inputs: int) -> list[int]:
        half = [n_inputs, *p.widths(self.hidden_layer_sizes)]
        return [*half, self._given("n_components", min(max(n_inputs // 4, 2), 128)), *reversed(half)]

    def _choose(self, data: Data, incremental: bool) -> dict[str, Any]:
        widths = self._widths(data.inputs.width)
        corruption = float(np.interp(widths[0], [64, 144], [0, 0.2 * data.unit_range]))
        return super()._choose(data, incremental) | {
            "n_components": widths[len(widths) // 2],
            "corruption": corruption,
            "activation": "logistic" if self.pretrainer == "rbm" else "relu",
            "code_activation": "logistic" if self.sparsity or self.contraction else "identity",
        }

    def _start(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> None:
        super()._start(data, rng, plan, incremental)
        self._unit_range = data.unit_range
        widths, member = [*self.settings_["hidden_layer_sizes"], self.settings_["n_components"]], self.members_[0]
        depth = len(widths)
        wanted = self.pretrainer == "rbm" or (self.pretrainer and depth > 1)
        stack = [self._layer_model(width, level, depth, plan) for level, width in enumerate(widths) if wanted]
        # The decoder has no softmax, so the RBMs must not have one either.
        for level, model in enumerate(self._pretrain(stack, data._replace(one_hot=()), rng, plan, incremental)):
            if isinstance(model, RBMTransformer):
                variance = model._units()[0].deviation ** 2
                member["coefs"][-1 - level] = model.components_ * variance
                if not level or self.settings_["activation"] == "logistic":
                    member["intercepts"][-1 - level] = model.intercept_visible_ * variance
            elif isinstance(model, StackedAutoencoder):
                member["coefs"][-1 - level], member["intercepts"][-1 - level] = model.coefs_[-1], model.intercepts_[-1]
        if self.tied_weights:
            del member["coefs"][depth:]

    def _summarise(self, data: Data, incremental: bool) -> None:
        sample = evenly_spaced(data.rows, 2 * MEMORY_ROWS)
        rows = outputs(self._backend(), data.inputs, sample[: BLOCK_CELLS * 16 // data.inputs.width + 1])
        (encoder, decoder), before = self._halves(), self._spread if incremental and self.loss_curve_ else None
        codes = check_output(self._run(encoder, rows))
        self._spread: CodeDistribution = measure_codes(codes, check_output(self._run(decoder, codes)) - rows, before)

    def _layer_model(self, width: int, level: int, depth: int, plan: Plan) -> MinibatchEstimator:
        is_code = level == depth - 1
        activation, epochs = self.settings_["code_activation" if is_code else "activation"], max(1, plan.epochs // 4)
        if self.pretrainer == "rbm":
            hidden = "gaussian" if is_code and activation == "identity" else "bernoulli"
            logistic_below = self.settings_["activation"] == "logistic" if level else self._unit_range
            visible = "bernoulli" if logistic_below else "gaussian"  # the units that the decoder has there
            return RBMTransformer(width, visible=visible, hidden=hidden, algorithm="cd", max_iter=epochs)
        names = _SHARED_WITH_LAYERS + ("sparsity", "contraction") * is_code
        shared = {name: self.settings_.get(name, getattr(self, name)) for name in names}
        return StackedAutoencoder(width, hidden_layer_sizes=(), code_activation=activation, max_iter=epochs, **shared)

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        weights, biases, _ = parameters
        depth, tied = len(biases) // 2, self.settings_["tied_weights"]
        usual, code = (Activation[self.settings_[name].upper()] for name in ("activation", "code_activation"))
        # Contraction compares twin rows, and would take their different dropout for a steep code.
        encoder = [(usual, 0.0 if self.contraction else self.dropout)] * (depth - 1) + [(code, 0.0)]
        units = encoder + [(usual, self.dropout)] * (depth - 1) + [(Activation.IDENTITY, 0.0)]
        weights = weights + weights[::-1] if tied else weights
        return [Dense(weights[i], biases[i], *units[i], tied=tied and i >= depth) for i in range(2 * depth)]

    def _objective(self, data: Data) -> Objective:
        corruption = self.settings_["corruption"]
        if self.noise == "masking" and corruption >= 1:
            raise ValueError(f"corruption must be below 1 under noise='masking'. Got {corruption}.")
        noise = Distribution.GAUSSIAN if self.noise == "gaussian" else Distribution.BERNOULLI
        return Objective([Head(Loss.SIGMOID if self._unit_range else Loss.SQUARED)], corruption=corruption, noise=noise)

    def _rule(self, data: Data) -> Callable[..., Backprop]:
        if self.sparsity and self.settings_["code_activation"] not in ("logistic", "relu"):
            raise ValueError("sparsity needs a code that is never negative: code_activation='logistic' or 'relu'.")
        penalised = partial(Penalised, sparsity=self.sparsity, contraction=self.contraction)
        return penalised if self.sparsity or self.contraction else Backprop

    def _halves(self) -> tuple[list[Layer], list[Layer]]:
        """The encoder, and the decoder with the output's activation."""
        *layers, last = self._checked(self._arrange(self._parameters(self.members_[0])))
        layers.append(cast(Dense, last)._replace(activation=Activation.LOGISTIC) if self._unit_range else last)
        return layers[: len(layers) // 2], layers[len(layers) // 2 :]

    def _encoder(self) -> list[Layer]:
        self._check_fitted()
        return self._halves()[0]

    def _decoder(self) -> list[Layer]:
        self._check_fitted()
        return self._halves()[1]

    def _upgrade(self, version: int) -> None:
        if version < 2 and self.__sklearn_is_fitted__():  # it kept no spread: a wide one stands in, until it trains
            rows = np.random.default_rng(0).random((MEMORY_ROWS, len(self.coefs_[0])), np.float32)
            rows = rows if self._unit_range else 4 * rows - 2
            self._spread = measure_codes(self._run(self._encoder(), rows), np.full(rows.shape, 0.1), None)


_SHARED_WITH_LAYERS = (
    "corruption",
    "noise",
    "tied_weights",
    "solver",
    "momentum",
    "learning_rate",
    "schedule",
    "alpha",
    "batch_size",
)
