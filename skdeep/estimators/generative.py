"""What a fitted RBM says about rows, and the rows that it makes up."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skdeep._algorithms.energy import chains, likelihood
from skdeep._algorithms.energy.rbm import AnnealingPath
from skdeep._backends.operations import Array, Distribution
from skdeep.estimators import cells, limits
from skdeep.estimators import parameters as p
from skdeep.estimators.base import MinibatchEstimator
from skdeep.estimators.scaling import dense, gaps
from skdeep.estimators.validation import check_output

#: The most states to enumerate, times the other layer's width: by default a few seconds' work, and on request minutes'.
_EXACT_WORK, _MOST_EXACT_WORK = 2**27, 2**34
_MOST_HIDDEN_TO_ENUMERATE = 10
CHAINS_AT_ONCE = 1024


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


def sample_rows(
    model: MinibatchEstimator, path: AnnealingPath, given: Array, n_steps: int, seed: int
) -> list[chains.ChainEnds]:
    firsts = range(0, len(given), CHAINS_AT_ONCE)
    return [
        chains.sample(model._backend(), path, given[i : i + CHAINS_AT_ONCE], int(n_steps), seed + i) for i in firsts
    ]


class Generative(MinibatchEstimator):
    def sample(self, n_samples: int = 1, *, n_steps: int = 1000, smooth: bool = False, random_state: Any = None) -> Any:
        """Draw new rows from the model, in the original columns and units.

        Each row has a chain of its own, which takes `n_steps` Gibbs steps and is annealed for half of them.
        With `smooth`, the last step gives expected values, such as grey pixels, instead of a draw.
        `random_state` defaults to the model's. A category that is too rare to have a unit is drawn as None.
        """
        p.check_arguments(n_samples=(n_samples, p.COUNT), n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        path, seed = self._annealing_path(), draw_seed(self.random_state if random_state is None else random_state)
        limits.check_room_for_rows(n_samples, sum(path.rbm.shape), "n_samples")
        walks = sample_rows(self, path, np.broadcast_to(np.nan, (n_samples, path.rbm.shape[0])), n_steps, seed)
        return self._restore(np.vstack([walk.means if smooth else walk.states for walk in walks]), np.float64)

    def gibbs(self, X: Any, n_steps: int = 1, *, random_state: Any = None) -> Any:
        """Take Gibbs steps from each row of X, and return the new rows in the original columns and units.

        Each call draws new random numbers, unless it is given a `random_state`.
        """
        p.check_arguments(n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        (columns, dtype), rbm, rng = self._columns(X), self._annealing_path().rbm, check_random_state(random_state)
        rows = [
            chains.gibbs(self._backend(), rbm, v, int(n_steps), draw_seed(rng))
            for _, v in cells.blocks(self.preprocessor_, columns)
        ]
        return self._restore(np.vstack(rows), dtype)

    def free_energy(self, X: Any) -> Array:
        """Return each encoded row's free energy: its negated log probability, less the log partition function."""
        (columns, _), rbm = self._columns(X), self._annealing_path().rbm
        blocks = cells.blocks(self.preprocessor_, columns)
        return check_output(np.concatenate([likelihood.free_energy(self._backend(), rbm, v) for _, v in blocks]))

    @np.errstate(invalid="ignore", over="ignore")
    def score_samples(self, X: Any) -> Array:
        """Return each row's pseudo-likelihood: the sum of each cell's log probability, given the other cells.

        It involves no random numbers. A missing number adds nothing, and one beyond the range seen in training
        costs half its squared distance from that range.
        """
        (columns, dtype), rbm, scores = self._columns(X), self._annealing_path().rbm, []
        for block, v in cells.blocks(self.preprocessor_, columns):
            v = v.clip(0, 1) if rbm.visible.kind == Distribution.BERNOULLI else v
            terms = likelihood.log_conditionals(self._backend(), rbm, v)
            terms[:, : block.numbers.shape[1]][dense(gaps(block.numbers))] = 0
            scores.append(terms.sum(axis=1) - cells.hidden_surprise(self.preprocessor_, block))
        return check_output(np.concatenate(scores).astype(dtype))

    def score(self, X: Any, y: None = None) -> float:
        """Return the mean of `score_samples`, which can compare machines with the same visible units."""
        return float(self.score_samples(X).mean(dtype=float))

    def log_likelihood(self, X: Any, *, method: str = "auto", n_steps: int = 10_000, n_chains: int = 100) -> Array:
        """Return each encoded row's log probability, or its log density under Gaussian units.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows. For values between 0 and 1, Bernoulli units give a lower bound on the mean over random roundings.

        method : {'auto', 'exact', 'forward', 'reverse'}, default='auto'
            How to find the partition function. 'exact' enumerates the smaller layer. 'forward' is annealed
            importance sampling, which tends to flatter the model. 'reverse' anneals back from `n_chains` rows of X,
            and tends to do the opposite. 'auto' is exact if that takes seconds, and otherwise forward.

        n_steps, n_chains : int, default=10000 and 100
            The length and number of the annealing runs. Raise `n_steps` until the two directions agree.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        methods = p.one_of("auto", "exact", "forward", "reverse")
        p.check_arguments(
            method=(method, methods), n_steps=(n_steps, limits.STEPS_IN_A_CHAIN), n_chains=(n_chains, p.COUNT)
        )
        (columns, _), path, backend = self._columns(X), self._annealing_path(), self._backend()
        rbm, blocks = path.rbm, cells.blocks(self.preprocessor_, columns)
        weights = np.concatenate([likelihood.log_weights(backend, rbm, v) for _, v in blocks])
        work = likelihood.count_states(rbm) * max(rbm.shape)
        if method == "exact" and work > _MOST_EXACT_WORK:
            raise ValueError("Neither layer has few enough states for method='exact'. Use 'forward' and 'reverse'.")
        if method == "exact" or (method == "auto" and work <= _EXACT_WORK):
            return weights - likelihood.exact_log_partition(rbm)
        limits.check_room_for_rows(n_chains, sum(rbm.shape), "n_chains")
        n_chains, n_steps = int(n_chains), int(n_steps)
        if method == "reverse":  # evenly through the ranks, so that the rows' order has no effect
            rows = np.argsort(weights)[((np.arange(n_chains) + 0.5) * len(weights) / n_chains).astype(int)]
            start = dense(self.preprocessor_._encode(columns.take(rows)))
            return weights - likelihood.reverse_log_partition(backend, path, start, n_steps, self._seed())
        return weights - likelihood.forward_log_partition(backend, path, n_chains, n_steps, self._seed())

    def impute(self, X: Any, *, n_steps: int = 500) -> Any:
        """Return a copy of X with each missing cell filled, given the rest of its row.

        A number gets its expected value in preprocessed units, which discount a long tail, and a category the
        likeliest one. That is exact for up to 10 Bernoulli hidden units, and otherwise the mean of `n_steps` Gibbs
        steps. Integers and booleans are rounded. A row's result depends on no other row.
        """
        p.check_arguments(n_steps=(n_steps, limits.STEPS_IN_A_CHAIN))
        (columns, _), path = self._columns(X), self._annealing_path()
        if path.rbm.hidden.count_states(path.rbm.shape[1]) <= 2**_MOST_HIDDEN_TO_ENUMERATE:
            return cells.impute(self.preprocessor_, X, columns, partial(likelihood.exact_means, path.rbm))
        average = partial(chains.average, self._backend(), path, n_steps=int(n_steps), seed=self._seed())
        return cells.impute(self.preprocessor_, X, columns, average)

    @abstractmethod
    def _annealing_path(self) -> AnnealingPath:
        """The machine, and the independent units that annealing starts from."""

    @abstractmethod
    def _seed(self) -> int: ...
