"""The ways in which the targets train a pre-trained network."""

from dataclasses import replace
from typing import Any

from skdeep._training import State, TrainingData
from skdeep.neural_network._network import Network
from skdeep.neural_network._pretraining import Stack
from skdeep.neural_network._selection.validation import Validation
from skdeep.neural_network._trainer import NetworkTrainer


class FineTuner:
    """Backpropagation through every layer. The other fine-tuners differ from it in some of these steps."""

    def check(self, network: Network, stack: Stack, targets: Any) -> None:
        """Refuse what cannot be fine-tuned in this way, before the `stack` is pre-trained."""

    def start(self, network: Network, state: State, stack: Stack, data: TrainingData) -> Any:
        """Add to the pre-trained state. A generative fine-tuner returns the kind of its input units."""

    def adapt_trainer(self, trainer: NetworkTrainer) -> NetworkTrainer:
        return trainer

    def adapt_validation(self, validation: Validation) -> Validation:
        return validation


class HeadOnly(FineTuner):
    """The pre-trained layers stay as they are."""

    def adapt_trainer(self, trainer: NetworkTrainer) -> NetworkTrainer:
        return replace(trainer, n_frozen=len(trainer.network.hidden_sizes))

    def adapt_validation(self, validation: Validation) -> Validation:
        return replace(validation, screens=False)
