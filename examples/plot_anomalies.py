"""
Anomaly detection on mixed-type data
====================================

An :class:`~skdeep.AutoencoderOutlierDetector` finds an anomaly even if each of its values is normal by itself, and
shows which values are responsible.
"""

# %%
# The deliveries are synthetic. The vehicle depends on the load, and the hours and the fuel on the distance and the
# vehicle. In 40 of the test samples, the fuel is that of another delivery.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import RocCurveDisplay, roc_auc_score

from skdeep import AutoencoderOutlierDetector

rng, n = np.random.default_rng(0), 3000
load, km = rng.uniform(0, 3000, n), rng.uniform(20, 400, n)
size = np.digitize(load, [500, 1500])
deliveries = pd.DataFrame(
    {
        "vehicle": np.array(["car", "van", "lorry"])[size],
        "load": load,
        "km": km,
        "hours": km / np.array([90, 75, 60])[size] * rng.normal(1, 0.05, n),
        "litres": km * np.array([0.07, 0.12, 0.25])[size] * rng.normal(1, 0.05, n),
    }
)
train, test = deliveries[:2000], deliveries[2000:].reset_index(drop=True)
is_odd = test.index < 40
test.loc[is_odd, "litres"] = rng.choice(train["litres"], 40)

# %%
# Both models give low scores to anomalies. The detector takes the raw DataFrame.
detector = AutoencoderOutlierDetector(random_state=0).fit(train)
forest = IsolationForest(random_state=0).fit(pd.get_dummies(train))
scores = {
    "AutoencoderOutlierDetector": detector.score_samples(test),
    "IsolationForest": forest.score_samples(pd.get_dummies(test)),
}
_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for name, score in scores.items():
    print(f"{name}: AUC {roc_auc_score(is_odd, -score):.3f}")
    RocCurveDisplay.from_predictions(is_odd, -score, name=name, ax=left)
left.set(xlabel="False positive rate", ylabel="True positive rate")

blame = detector.set_output(transform="pandas").transform(test)
blame.groupby(np.where(is_odd, "Anomalies", "Normal samples")).mean().T.plot.barh(ax=right)
right.set_xlabel("Mean part of the score")
right.legend(loc="lower right")
plt.show()
