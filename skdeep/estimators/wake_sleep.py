"""A deep belief network as a generative model of rows and their labels."""

from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if

from skdeep._algorithms.backprop import Backprop
from skdeep._algorithms.energy.contrastive import ContrastiveUpdate
from skdeep._algorithms.energy.rbm import RBM, AnnealingPath
from skdeep._algorithms.energy.units import Units
from skdeep._algorithms.energy.up_down import DirectedLayer, LabelPosterior, UpDown, generate
from skdeep._algorithms.inference import evaluate
from skdeep._algorithms.inputs import Inputs
from skdeep._algorithms.layers import Dense, Layer
from skdeep._backends.arrays import trainable
from skdeep._backends.operations import Activation, Array, Distribution, Optimiser, Parameter
from skdeep._training.plan import Plan
from skdeep._training.state import Generator, Member, fixed, learnt
from skdeep.estimators import limits
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.belief import DBN
from skdeep.estimators.classifier import Classifier
from skdeep.estimators.data import Data
from skdeep.estimators.generative import draw_seed, sample_rows
from skdeep.estimators.labels import encode
from skdeep.estimators.network import Parameters
from skdeep.estimators.pretraining import Stack
from skdeep.estimators.rbm import RBMTransformer

_GIBBS_STEPS = 3


@p.estimator
class WakeSleep(DBN, Classifier):
    """Under up-down, the last of the ``coefs_`` joins the labels to the top layer, and the member has a generator."""

    finetune: str = p.parameter(
        "backprop",
        p.one_of("backprop", "head", "up_down"),
        "Whether backpropagation trains every layer, or only the one on top. 'up_down' instead trains a "
        "generative model of the rows and their labels, by wake-sleep, which can then sample.",
    )

    @available_if(lambda model: model.finetune == "up_down")
    def sample(
        self, n_samples: int = 1, y: Any = None, *, n_steps: int = 1000, smooth: bool = True, random_state: Any = None
    ) -> Any:
        """Draw new rows, in the original columns and units. It needs ``finetune='up_down'``.

        `y` is one label for all the rows, or one for each; without it the model chooses. The top RBM takes `n_steps`
        Gibbs steps. With `smooth`, the last step down gives expected values, such as grey pixels, instead of a draw.
        `random_state` defaults to the model's.
        """
        p.check_arguments(n_samples=(n_samples, p.COUNT), n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        self._check_fitted()
        self._check_finetuning()
        member, seed = self.members_[0], draw_seed(self.random_state if random_state is None else random_state)
        beliefs, rbm = self._machinery(member, lambda value, name: fixed(value))
        limits.check_room_for_rows(n_samples, len(member["coefs"][0]) + sum(rbm.shape), "n_samples")
        given, split = np.full((n_samples, rbm.shape[0]), np.nan), rbm.shape[0] - self._head_width()
        if y is not None:
            if np.size(y) not in (1, n_samples):
                raise ValueError(f"y must be one label, or one for each of the {n_samples} rows. It has {np.size(y)}.")
            given[:, split:] = self._label_states(encode(column_or_1d(np.atleast_1d(y)), self.classes_))
        path = AnnealingPath(rbm, rbm.visible.fields(member["generator"]["means"][0]))
        walks = sample_rows(self, path, given, n_steps, seed)
        rows = np.vstack([walk.means if smooth and not beliefs else walk.states for walk in walks])[:, :split]
        if beliefs:
            downwards, width = partial(generate, beliefs, not smooth), len(member["coefs"][0])
            rows = evaluate(self._backend(), lambda ops, top: downwards(ops, top)[0], [rows], width, seed + len(rows))
        return self._restore(rows, np.float64)

    def _is_generative(self) -> bool:
        return "generator" in self.members_[0]

    def _check_finetuning(self) -> None:
        if self._is_generative() != (self.finetune == "up_down"):
            raise ValueError("finetune changed to or from 'up_down' after the fit. Call fit with warm_start=False.")

    def _stops_early(self, data: Data, incremental: bool) -> bool:
        if self.finetune == "up_down":  # the labels' loss says little about the rows that it will draw
            return not incremental and self._given("early_stopping", data.validation is not None)
        return super()._stops_early(data, incremental)

    def _is_discriminative(self) -> bool:
        return self.finetune != "up_down"

    def _layer_model(self, width: int, depth: int) -> MinibatchEstimator:
        model = super()._layer_model(width, depth)
        return self._check_machine(model) if self.finetune == "up_down" else model

    def _check_machine(self, model: Any) -> RBMTransformer:
        if not (isinstance(model, RBMTransformer) and model.hidden == "bernoulli"):
            raise ValueError("finetune='up_down' needs a pretrainer that is an RBM with Bernoulli hidden units.")
        return model

    def _start_layers(self, data: Data, rng: np.random.Generator, plan: Plan, incremental: bool) -> Stack:
        if self.finetune != "up_down":
            return super()._start_layers(data, rng, plan, incremental)
        if self._target_kind != "single" or set(self._activations()) != {Activation.LOGISTIC} or not self.pretrain_iter:
            raise ValueError("finetune='up_down' needs one column of labels, and pre-trained logistic hidden layers.")
        stack = super()._start_layers(data, rng, plan, incremental)
        *lower, top = machines = list(map(self._check_machine, stack))
        member, shares = self.members_[0], self._label_states(cast(Array, data.targets)[data.rows, 0]).mean(axis=0)
        member["coefs"][-1] = np.zeros(member["coefs"][-1].T.shape)
        member["intercepts"][-1] = Units(groups=[len(shares)]).fields(shares[None], len(data.rows))[0]
        member["generator"] = Generator(
            weights=[rbm.components_.copy() for rbm in lower],
            biases=[rbm.intercept_visible_.copy() for rbm in machines],
            means=[np.c_[top._means[0], shares[None]], top._means[1].copy()],
            visible=machines[0].settings_["visible"],
            deviation=machines[0]._units()[0].deviation,
            groups=list(machines[0]._groups),
        )
        return stack

    def _label_states(self, codes: Array) -> Array:
        """Two classes share one unit."""
        return (codes[:, None] == np.arange(len(self.classes_))[-self._head_width() :]).astype(np.float32)

    def _machinery(self, member: Member, parameter: Any) -> tuple[list[DirectedLayer], RBM]:
        """The connections that lead down, and the top RBM, whose visible units end with the labels."""
        generator, coefs, intercepts = member["generator"], member["coefs"], member["intercepts"]
        bottom = Units(Distribution[generator["visible"].upper()], generator["groups"], generator["deviation"])
        *lower, top = bottom, *[Units()] * len(generator["weights"])
        beliefs = [
            DirectedLayer(
                parameter(weights, f"down {n}"), parameter(generator["biases"][n], f"down bias {n}"), lower[n]
            )
            for n, weights in enumerate(generator["weights"])
        ]
        return beliefs, RBM(
            parameter(trainable(np.vstack(coefs[-2:])), "top"),
            parameter(trainable(np.r_[generator["biases"][-1], intercepts[-1]]), "top visible bias"),
            parameter(intercepts[-2], "top hidden bias"),
            top._replace(groups=[*top.groups, len(intercepts[-1])]),
        )

    def _training(
        self, member: Member, data: Data, inputs: Inputs, optimiser: Optimiser
    ) -> tuple[Backprop, list[Array]]:
        self._check_finetuning()
        if not self._is_generative():
            return super()._training(member, data, inputs, optimiser)
        generator, coefs, intercepts = member["generator"], member["coefs"], member["intercepts"]
        for arrays in coefs, intercepts, generator["weights"], generator["biases"], generator["means"]:
            arrays[:] = map(trainable, arrays)
        parameter = partial(learnt, progress=member, optimiser=optimiser)
        beliefs, rbm = self._machinery(member, parameter)
        # The top RBM trains as one matrix, so the arrays that users see become views of it.
        coefs[-2:] = np.split(rbm.weights.value, [len(coefs[-2])])
        generator["biases"][-1], intercepts[-1] = np.split(rbm.visible_bias.value[0], [len(coefs[-2])])
        upward = [
            [parameter(array, f"{name} {n}") for n, array in enumerate(arrays[:-2])] + list(map(fixed, arrays[-2:]))
            for name, arrays in (("coefs", coefs), ("intercepts", intercepts))
        ]
        training = UpDown(
            inputs,
            self._arrange(Parameters(upward[0], upward[1], [])),
            self._objective(data)._replace(option=0.0),
            data.rows,
            labels=self._label_states(cast(Array, data.targets)[:, 0]),
            generative=beliefs,
            contrast=ContrastiveUpdate(rbm, optimiser, generator["means"][0], generator["means"][1]),
            k=_GIBBS_STEPS,
        )
        return training, [
            np.atleast_2d(each) for each in (*coefs, *intercepts, *generator["weights"], *generator["biases"])
        ]

    def _arrange(self, parameters: Parameters) -> list[Layer]:
        if not self._is_generative():
            return super()._arrange(parameters)
        *lower, top, labels = cast(list[tuple[Parameter, Parameter]], zip(*parameters[:2], strict=True))
        return [*(Dense(*pair, Activation.LOGISTIC) for pair in lower), LabelPosterior(Dense(*top), *labels)]

    def _encoder(self) -> list[Layer]:
        *lower, head = self._layers()
        return (
            [*lower, head.hidden._replace(activation=Activation.LOGISTIC)]
            if isinstance(head, LabelPosterior)
            else lower
        )
