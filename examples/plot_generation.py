"""
Generating and imputing digits
==============================

A deep belief network and an RBM are generative models. They can generate new samples, and impute missing values.
"""

# %%
# With ``finetune="up_down"``, a DBN both classifies and generates samples of any class.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdeep import DBNClassifier, RBMTransformer, plot

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
dbn = DBNClassifier((128, 128), finetune="up_down", random_state=0).fit(X, y)
print(f"Test accuracy: {dbn.score(X_test, y_test):.3f}")
plot.samples(dbn, n_samples=12)

# %%
# An RBM imputes each missing pixel with its expected value, given the rest of the image.
rbm = RBMTransformer(128, max_iter=300, random_state=0).fit(X)
cut = X_test.copy()
cut[:, 40:] = np.nan
filled = rbm.impute(cut)
for name, guess in {"column means": X.mean(axis=0), "RBM": filled}.items():
    print(f"RMSE of the {name}: {np.sqrt(np.mean((guess - X_test)[:, 40:] ** 2)):.2f}")

_, axes = plt.subplots(3, 10, figsize=(8, 2.6), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
for line, (name, images) in zip(axes, {"Original": X_test, "Given": cut, "Filled": filled}.items(), strict=True):
    line[0].set_ylabel(name)
    for ax, image in zip(line, images, strict=False):
        ax.imshow(image.reshape(8, 8), cmap="gray", vmin=0, vmax=16)
        ax.set_facecolor("steelblue")
plt.show()
