"""Unlike members. No one setting suits all tables, and networks that err differently gain more from averaging."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skdeep._backends import Array, Backend, Distribution
from skdeep._training import Job, Learner, Plan, State, TrainingData
from skdeep.neural_network._embedding import EmbeddedNetwork, Embedding
from skdeep.neural_network._trainer import NetworkTrainer
from skdeep.preprocessing._matrices import dense

#: Quantiles come from this many rows.
_SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class Variant:
    embedding: Embedding
    #: Factors on the automatic "learning_rate" and "alpha"; a "dropout" in place of the automatic one; and
    #: the standard deviation of the "noise" that training adds to the inputs.
    variation: dict[str, float] = field(default_factory=dict)
    #: Whether it knows a column of many categories by the target means alone, which overfit less.
    skips_one_hots: bool = False


#: What `numeric_embedding` can choose for all the members.
EMBEDDINGS = {"periodic": Embedding(frequency=0.2), "piecewise": Embedding(n_bins=24)}
_RANKED = Embedding(ranks=True, frequency=0.2)
#: A smaller ensemble takes the first few.
VARIANTS = [
    Variant(EMBEDDINGS["periodic"]),
    Variant(_RANKED),
    Variant(EMBEDDINGS["piecewise"], {"learning_rate": 0.4, "noise": 0.1}, skips_one_hots=True),
    Variant(_RANKED, {"learning_rate": 0.5, "dropout": 0.2}, skips_one_hots=True),
    Variant(Embedding(ranks=True), {"alpha": 10}),
    Variant(Embedding(n_bins=32), {"learning_rate": 0.4, "dropout": 0.1}),
    Variant(_RANKED, {"learning_rate": 0.5, "noise": 0.15}),
    Variant(Embedding(frequency=0.7), {"learning_rate": 0.5, "alpha": 3, "noise": 0.05}, skips_one_hots=True),
]


def create_members(
    network: EmbeddedNetwork, variants: Sequence[Variant], data: TrainingData, one_hots: Array, rng: np.random.Generator
) -> list[State]:
    """`one_hots` are the inputs that some variants skip."""
    rows = data.sample(_SAMPLE_ROWS).rows
    sample, states = np.sort(dense(data.inputs.table[rows][:, : network.n_numbers]).astype(float), axis=0), []
    for variant in variants:
        states.append(state := network.initialise_embedded(rng, variant.embedding, sample))
        state["variation"], weights = dict(variant.variation), state["weights"]
        if variant.skips_one_hots:  # with both at zero, neither has a gradient
            weights["embedding.factors"][one_hots] = weights[f"{network.names[0]}.weights"][one_hots] = 0
    return states


@dataclass
class MemberTrainer(NetworkTrainer):
    """Trains each member by its own variation, except in the parameters that the user has `chosen`."""

    chosen: Sequence[str] = ()

    def learner(self, job: Job, plan: Plan, backend: Backend) -> Learner:
        own = {name: value for name, value in job.state.get("variation", {}).items() if name not in self.chosen}
        decay, rate_scale = self.optimiser.decay * own.get("alpha", 1), own.get("learning_rate", 1)
        trainer = NetworkTrainer(
            replace(self.network, dropout=own.get("dropout", self.network.dropout)),
            self.optimiser._replace(decay=decay, rate_scale=rate_scale),
            self.objective._replace(corruption=own.get("noise", 0.0), noise=Distribution.GAUSSIAN),
            n_frozen=int("embedding.functions" in job.state["fixed"]),
        )
        return trainer.learner(job, plan, backend)
