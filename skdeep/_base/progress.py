"""What ``verbose`` shows."""

import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

from skdeep._training import Callback, History, Plan
from skdeep._utils import require


def progress_callbacks(verbose: int, score_name: str, sign: int) -> list[Callback]:
    """A validation loss is shown times `sign`, under `score_name`."""
    if verbose == 1 and not find_spec("tqdm"):
        print("For a progress bar, run 'pip install tqdm'. Printing lines instead, as verbose=2 does.")
        verbose = 2
    return [(Bar if verbose == 1 else Lines)(score_name, sign)] if verbose else []


class Lines(Callback):
    """Prints a line for each epoch."""

    def __init__(self, score_name: str, sign: int) -> None:
        self.score_name, self.sign = score_name, sign

    def stage_begins(self, plan: Plan) -> None:
        self.plan = plan

    def epoch_ends(self, history: History, done: float) -> bool:
        losses, validation_losses = history
        score = f", {self.score_name} {self.sign * validation_losses[-1]:.4g}" if validation_losses else ""
        self.show(f"epoch {len(losses)}/{self.plan.epochs}: loss {losses[-1]:.4g}{score}", done)
        return False

    def show(self, text: str, done: float) -> None:
        print(f"{self.plan.stage}, {text}")


@cache
def _bar_class() -> Any:
    """tqdm's own class starts a thread that never ends."""
    return type("Bar", (require("tqdm", "notebook").tqdm,), {"monitor_interval": 0})


class Bar(Lines):
    """A progress bar. Its length is the schedule's, so that the time left is right under a deadline too."""

    def stage_begins(self, plan: Plan) -> None:
        super().stage_begins(plan)
        layout = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        # The plain bar works in Jupyter too, with no widgets to install.
        self.bar = _bar_class()(desc=plan.stage, total=1000, miniters=0, bar_format=layout, file=sys.stdout)

    def stage_ends(self) -> None:
        self.bar.close()

    def show(self, text: str, done: float) -> None:
        self.bar.set_postfix_str(text, refresh=False)
        self.bar.update(int(1000 * done) - self.bar.n)
