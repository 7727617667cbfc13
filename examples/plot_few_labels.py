"""
Semi-supervised learning
========================

A :class:`~skdeep.DBNClassifier` also learns from unlabelled samples, if ``fit`` gets them as ``X_unlabeled``.
"""

# %%
# 500 digits are kept for testing. Of the others, only a few keep their labels, in five different draws.
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from skdeep import DBNClassifier

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, test_size=500, stratify=y, random_state=0)

rows = []
for labels in 50, 100, 200, 400:
    for seed in range(5):
        X_few, X_rest, y_few, _ = train_test_split(X, y, train_size=labels, stratify=y, random_state=seed)
        models = {
            "Logistic regression": LogisticRegression(max_iter=1000).fit(X_few, y_few),
            "DBN": DBNClassifier((128,), random_state=seed).fit(X_few, y_few),
            "DBN with X_unlabeled": DBNClassifier((128,), random_state=seed).fit(X_few, y_few, X_unlabeled=X_rest),
        }
        rows.append({"labels": labels} | {name: 1 - model.score(X_test, y_test) for name, model in models.items()})
errors = pd.DataFrame(rows).groupby("labels")
print(errors.mean().round(3))

# %%
# The bars are the standard errors over the draws.
ax = errors.mean().plot(yerr=errors.sem(), marker="o", capsize=3)
ax.set(xlabel="Labelled samples", ylabel="Test error", ylim=0)
plt.show()
