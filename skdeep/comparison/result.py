"""The scores of a comparison: as tables, as tests and as a plot."""

import html
import itertools
import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

from skdeep._backends import Array
from skdeep._utils import public, require
from skdeep.comparison.baselines import DUMMY

#: The significance level of the tests.
_ALPHA = 0.05
_TIMES = "fit_time", "score_time"


@public
class Comparison:
    """What `compare` returns. It shows as a table, best first; its frames need pandas, and its plot matplotlib.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skdeep import compare
    >>> result = compare({"bayes": GaussianNB()}, *load_iris(return_X_y=True), cv=4)
    >>> list(result.scores)
    ['model', 'fold', 'neg_log_loss', 'balanced_accuracy', 'accuracy', 'fit_time', 'score_time']
    >>> bool(result.differences().loc[("bayes", "dummy (untuned)"), "beyond_noise"])
    True
    """

    def __init__(self, runs: dict[str, dict[str, Array]], given: list[str], test_to_train: float) -> None:
        found = {key: values for run in runs.values() for key, values in run.items()}
        self._metrics = [key.removeprefix("test_") for key in found if key.startswith("test_")]
        self._n_folds, self._given, self._test_to_train = len(found["fit_time"]), given, test_to_train
        self._calibrated = [name for name, run in runs.items() if np.nansum(run.get("calibrated", 0))]
        keys = {metric: f"test_{metric}" for metric in self._metrics} | {time: time for time in _TIMES}
        self._values = {
            name: {column: run.get(key, np.full(self._n_folds, np.nan)) for column, key in keys.items()}
            for name, run in runs.items()
        }

    @property
    def scores(self) -> Any:
        """A DataFrame with a row for each model and fold: each measure, and the seconds to fit and to score."""
        pandas, folds = require("pandas", "notebook"), range(self._n_folds)
        frames = [pandas.DataFrame({"model": name, "fold": folds, **each}) for name, each in self._values.items()]
        return pandas.concat(frames, ignore_index=True)

    @property
    def summary(self) -> Any:
        """A DataFrame by model, best first: each measure's mean and standard deviation, and median seconds to fit."""
        rows = self._summaries(self._metrics[0])
        return require("pandas", "notebook").DataFrame.from_dict(rows, orient="index").rename_axis("model")

    def differences(self, metric: str | None = None) -> Any:
        """Test each pair of models, by Nadeau and Bengio's corrected paired t-test, with a pooled variance.

        Parameters
        ----------
        metric : str, default=None
            One of the measures. None is the first.

        Returns
        -------
        DataFrame
            Indexed by ``model`` and ``other``, in both orders: the mean ``difference`` (positive if the model
            is better), its two-sided ``p_value``, and ``beyond_noise``, which is whether that is under 0.05.
        """
        metric = self._check_metric(metric)
        rows = [(*pair, *self._t_test(*pair, metric)) for pair in itertools.permutations(self._values, 2)]
        frame = require("pandas", "notebook").DataFrame(rows, columns=["model", "other", "difference", "p_value"])
        return frame.assign(beyond_noise=frame.p_value < _ALPHA).set_index(["model", "other"]).sort_index()

    def plot(self, metric: str | None = None, *, ax: Any = None) -> Any:
        """Plot each model's mean score, and its standard deviation over the folds, against its median time to fit.

        Parameters
        ----------
        metric : str, default=None
            One of the measures. None is the first.

        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib Axes
        """
        metric = self._check_metric(metric)
        if ax is None:
            _, ax = require("matplotlib.pyplot", "notebook").subplots(layout="constrained")
        rows = {name: row for name, row in self._summaries(metric).items() if not math.isnan(row[metric])}
        points = []
        for name, row in rows.items():
            style = {"fmt": "o", "markersize": 8} if name in self._given else {"fmt": "s", "mfc": "white"}
            points.append(ax.errorbar(row["fit_time"], row[metric], row[f"{metric}_std"], capsize=3, **style))
        ax.set(xscale="log", xlabel="Seconds to fit")
        ax.set_ylabel(metric, parse_math=False)
        ax.grid(alpha=0.3)
        _zoom_past_dummy(ax, rows, metric)
        for text in ax.legend(points, list(rows)).get_texts():
            text.set_parse_math(False)
        return ax

    def __repr__(self) -> str:
        rows = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:-1], strict=True), verdict])
            for name, *numbers, verdict in rows
        ]
        return "\n".join([*lines, "", *self._notes()])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            sides = ["left", *["right"] * (len(cells) - 2), "left"]
            parts = zip(sides, map(html.escape, cells), strict=True)
            row = "".join(f'<{tag} style="text-align: {s}; padding: 0.3em 0.8em">{text}</{tag}>' for s, text in parts)
            return f"<tr>{row}</tr>"

        head, *rows = self._table()
        body, notes = "".join(line("td", row) for row in rows), html.escape(" ".join(self._notes()))
        # The div's classes stop a notebook from reading a name between dollars as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table class="dataframe"><thead>{line("th", head)}</thead>'
            f"<tbody>{body}</tbody></table><p><small>{notes}</small></p></div>"
        )

    def _table(self) -> list[list[str]]:
        summaries = self._summaries(self._metrics[0])
        rows = [["model", *self._metrics, "fit (s)", "against the best"]]
        for (name, row), verdict in zip(summaries.items(), self._verdicts(list(summaries)), strict=True):
            scores = [_format(row[metric], row[f"{metric}_std"]) for metric in self._metrics]
            seconds = "-" if math.isnan(row["fit_time"]) else f"{row['fit_time']:.2f}"
            rows.append([name, *scores, seconds, verdict])
        return rows

    def _notes(self) -> Iterator[str]:
        if self._n_folds > 1:
            yield f"Mean ± standard deviation over {self._n_folds} folds; higher is better."
            yield f"p is from a corrected paired t-test on {self._metrics[0]}."
        else:
            yield "One split gives no estimate of the noise."
        if self._calibrated:
            yield f"Calibrated for {self._metrics[0]}, for lack of probabilities: {', '.join(self._calibrated)}."

    def _verdicts(self, ranked: list[str]) -> Iterator[str]:
        metric, close = self._metrics[0], "within noise"
        for name in ranked:
            _, p = self._t_test(name, ranked[0], metric)
            if np.isnan(self._values[name][metric]).any():
                yield "failed"
            elif name == ranked[0] or math.isnan(p):
                yield "best" if name == ranked[0] else "untested"
            else:
                yield f"{'worse' if p < _ALPHA else close} (p{'<0.001' if p < 0.001 else f'={p:.3f}'})"
                if p < _ALPHA:  # from here on the differences are larger, so only a larger noise can hide one
                    close = "too erratic to tell"

    def _t_test(self, name: str, other: str, metric: str) -> tuple[float, float]:
        first, second = self._values[name][metric], self._values[other][metric]
        difference = (first - second).mean()
        if self._n_folds == 1 or not math.isfinite(difference):
            return difference, math.nan
        scores = [each[metric] for key, each in self._values.items() if not key.startswith(DUMMY)]
        variance, dof = _pooled_variance(first, second, [each for each in scores if np.isfinite(each).all()])
        if variance == 0:
            return difference, float(difference == 0)
        # Folds share training rows, so their differences vary less than a plain t-test assumes.
        error = math.sqrt(variance * (1 / self._n_folds + self._test_to_train))
        return difference, 2 * stats.t.sf(abs(difference) / error, dof)

    def _summaries(self, rank_by: str) -> dict[str, dict[str, float]]:
        """Each model's row of `summary`, best first."""
        rows: dict[str, dict[str, float]] = {name: {} for name in self._values}
        for name, values in self._values.items():
            for metric in self._metrics:
                rows[name][metric] = values[metric].mean()
                rows[name][f"{metric}_std"] = values[metric].std(ddof=1) if self._n_folds > 1 else math.nan
            rows[name]["fit_time"] = np.median(values["fit_time"])  # the first fold may include compilation
        return dict(sorted(rows.items(), key=lambda item: -np.nan_to_num(item[1][rank_by], nan=-np.inf)))

    def _check_metric(self, metric: str | None) -> str:
        if metric is not None and metric not in self._metrics:
            raise ValueError(f"metric must be one of {self._metrics}. Got {metric!r}.")
        return metric or self._metrics[0]


def _zoom_past_dummy(ax: Any, summaries: dict[str, dict[str, float]], metric: str) -> None:
    """Leave a dummy that is far below the other models off the scale, or they would be one smudge at the top."""
    if len(summaries) < 3 or not (last := list(summaries)[-1]).startswith(DUMMY):
        return
    *rows, dummy = summaries.values()
    ends = [(row["fit_time"], row[metric] + np.nan_to_num(row[f"{metric}_std"]) * s) for row in rows for s in (-1, 1)]
    low, high = min(score for _, score in ends), max(score for _, score in ends)
    if low - dummy[metric] > high - low:
        ax.ignore_existing_data_limits = True
        ax.update_datalim(ends)
        ax.autoscale_view()
        ax.set_title(f"Below the scale: {last}, {_format(dummy[metric], math.nan)}", loc="right", size="small")


def _pooled_variance(first: Array, second: Array, models: list[Array]) -> tuple[float, float]:
    """The variance of two models' differences over the folds, and its degrees of freedom.

    A few folds agree or differ by chance, so all pairs share one variance, unless chance cannot explain their own.
    """
    own, dof = (first - second).var(ddof=1), len(first) - 1
    pairs = [(a - b).var(ddof=1) for a, b in itertools.combinations(models, 2)] or [own]
    max_ratio = stats.chi2.ppf(0.99, dof) / stats.chi2.median(dof)
    most = max_ratio * statistics.median_low(pairs)
    usual = [each for each in pairs if each <= most]
    pooled, unpaired = statistics.fmean(usual), first.var(ddof=1) + second.var(ddof=1)
    if own > most or unpaired * max_ratio < pooled:  # far wilder than the rest, or far steadier
        return max(own, min(pooled, unpaired / 4)), dof
    # As in an analysis of variance: m models make m (m - 1) / 2 pairs, of which m - 1 are independent.
    return pooled, dof * (math.sqrt(1 + 8 * len(usual)) - 1) / 2


def _format(mean: float, std: float) -> str:
    if math.isnan(mean):
        return "-"
    style = ".2e" if abs(mean) >= 1e7 or 0 < max(abs(mean), std) < 1e-3 else ".0f" if abs(mean) >= 1000 else ".3f"
    return f"{mean:{style}}" + ("" if math.isnan(std) else f" ± {std:{style}}")
