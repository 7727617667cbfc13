"""The parameters that all the estimators have, and the values that they settle to."""

from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from skdeep._backends.cpu import CPU
from skdeep._backends.cpu.host import default_threads
from skdeep._backends.operations import Backend
from skdeep._training.schedules import SCHEDULES
from skdeep.estimators import parameters as p
from skdeep.estimators.storage import Stored

#: The back end of each draft that is training, so that its members and their validation share one copy of the rows.
_gpus: WeakKeyDictionary["Settings", Backend] = WeakKeyDictionary()


@p.estimator
class Settings(Stored):
    max_iter: int | str = p.parameter(
        "auto",
        p.COUNT | p.AUTO,
        "Epochs in each call of fit. 'auto' gives small data more of them, and large data fewer.",
    )
    max_time: float | None = p.parameter(
        None,
        p.POSITIVE | p.NONE,
        "The seconds that fit may take. If max_iter would take longer, the schedule follows the clock instead.",
    )
    batch_size: int | str = p.parameter("auto", p.COUNT | p.AUTO, "Rows in each update. 'auto' grows with the data.")
    learning_rate: float | str = p.parameter("auto", p.POSITIVE | p.AUTO, "The step size at the schedule's peak.")
    schedule: str = p.parameter(
        "cosine",
        p.one_of(*SCHEDULES),
        "How the rate changes over a fit. 'linear' and 'cosine' rise for a tenth of it, and then fall to zero. "
        "partial_fit always uses a constant rate.",
    )
    alpha: float | str = p.parameter(
        "auto",
        p.NON_NEGATIVE | p.AUTO,
        "Decoupled weight decay: each update shrinks the weights, but not the biases, by the share "
        "learning_rate * alpha. It is not the L2 penalty that MLPClassifier calls alpha.",
    )
    preprocessing: str | None = p.parameter(
        "auto",
        p.one_of("auto", None),
        "'auto' scales numbers unless they lie in [0, 1], fills missing cells, and encodes categories. "
        "None takes finite numbers as they are.",
        structural=True,
    )
    categorical_features: Any = p.parameter(
        "from_dtype",
        p.one_of("from_dtype", None) | p.Rule("array-like", lambda value: np.ndim(value) == 1),
        "Columns of strings, or of a categorical dtype, are categories. Names, positions or a mask add others. "
        "None means that there are none.",
    )
    precision: str = p.parameter(
        "auto",
        p.one_of("auto", "float32"),
        "'auto' lets large products in training use bfloat16 on processors that have it, and TensorFloat-32 on a GPU. "
        "Weights, sums and predictions are always float32.",
    )
    warm_start: bool = p.parameter(False, p.BOOLEAN, "Whether fit runs a new schedule from the current weights.")
    random_state: int | np.random.RandomState | None = p.parameter(
        None,
        p.NATURAL | p.instance("RandomState", np.random.RandomState) | p.NONE,
        "On one machine, one seed gives one result, whatever n_threads is, unless max_time cuts in.",
    )
    verbose: bool | int = p.parameter(
        False, p.BOOLEAN | p.NATURAL, "True shows a progress bar for each stage, and 2 prints a line for each epoch."
    )
    n_threads: int | None = p.parameter(
        None,
        p.COUNT | p.NONE,
        "The most threads to use. None means every core, or a share of them in a parallel search.",
    )
    device: str = p.parameter(
        "cpu",
        p.one_of("cpu", "cuda"),
        "Where training runs. 'cuda' needs an NVIDIA GPU and the [cuda] extra, and has not yet run on real hardware. "
        "A fitted model always predicts on the CPU.",
    )

    _attributes: ClassVar = {
        "settings_ : dict": "The value in force of each parameter that shapes the model, or that the data settles."
    }

    def _declarations(self) -> dict[str, p.Declaration]:
        cls: type = type(self)
        return p.declarations(cls)

    def _settle(self, choices: dict[str, Any]) -> dict[str, Any]:
        """The settings, given what "auto" stands for."""
        settings = {}
        for name, declared in self._declarations().items():
            if declared.structural or name in choices:
                value = self._given(name, choices.get(name, "auto"))
                settings[name] = p.widths(value) if declared.rule is p.WIDTHS else value
        return settings

    def _resettle(self) -> dict[str, Any]:
        """The settings with which to resume training."""
        settings, declared = self._settle(self.settings_), self._declarations()
        for name, value in self.settings_.items():
            if declared[name].structural and settings[name] != value:
                raise ValueError(
                    f"{name} changed from {value!r} to {settings[name]!r}, so training cannot resume. "
                    "Call fit with warm_start=False to start again."
                )
        return settings

    def _given(self, name: str, otherwise: Any) -> Any:
        """A parameter's value, unless that is "auto"."""
        value = getattr(self, name)
        value = value.item() if isinstance(value, np.generic) else value
        return otherwise if isinstance(value, str) and value == "auto" else value

    def _threads(self) -> int:
        return self.n_threads or default_threads()

    def _backend(self, training: bool = False, members: int = 1) -> Backend:
        rounded = training and self.precision == "auto"
        if training and self.device == "cuda":
            from skdeep._backends.cuda import CUDA  # importing Numba's CUDA target loads the driver

            return _gpus.setdefault(self, CUDA(tf32=rounded))
        return CPU(max(1, self._threads() // members), bfloat16=rounded)
