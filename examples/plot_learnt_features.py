"""
Dimensionality reduction
========================

An autoencoder and PCA compress digits to a few components, and a classifier shows how much information is left.
"""

# %%
# More components always reconstruct better, so ``n_components`` is chosen by the downstream classifier's score.
import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import validation_curve
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from skdeep import StackedAutoencoder, plot

X, y = load_digits(return_X_y=True)
widths = [2, 4, 8, 16]
_, ax = plt.subplots(layout="constrained")
for name, encoder in {"PCA": PCA(), "StackedAutoencoder": StackedAutoencoder(random_state=0)}.items():
    pipe = Pipeline([("code", encoder), ("neighbours", KNeighborsClassifier())])
    _, scores = validation_curve(pipe, X, y, param_name="code__n_components", param_range=widths, cv=3)
    print(f"{name:20}", scores.mean(axis=1).round(3))
    ax.plot(widths, scores.mean(axis=1), "o-", label=name)
ax.set(xlabel="n_components", ylabel="Accuracy of nearest neighbours", xticks=widths)
ax.legend()

# %%
# Two components give a map of the data. The labels only colour it: the autoencoder never saw them.
autoencoder = StackedAutoencoder(2, random_state=0).fit(X[10:])
plot.representations(autoencoder, X, y)

# %%
# Ten held-out digits are reconstructed from those two components.
plot.reconstructions(autoencoder, X[:10])
plt.show()

# sphinx_gallery_thumbnail_number = 2
