"""The one epoch loop, and what it needs: the rows, a plan, and the state that it changes."""

from skdeep._training.data import TrainingData
from skdeep._training.loop import train
from skdeep._training.plan import Callback, History, Job, Learner, Plan, Trainer
from skdeep._training.schedules import BUDGET, SCHEDULES, epochs
from skdeep._training.state import (
    TAGS,
    Parameters,
    State,
    copy_state,
    fixed,
    new_state,
    random_weights,
    without_optimiser,
)
