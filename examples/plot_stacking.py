"""
What each module of a stack adds
================================

A deep stacking network is a stack of small networks, called modules. Each sees the input and the predictions of those
below. One narrow module fits three spiral arms poorly, and each further one corrects some of its errors.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from skdeep import DeepStackingClassifier

rng = np.random.default_rng(0)
y, radius = rng.integers(3, size=6000), rng.uniform(0.1, 1, 6000)
angle = 2 * np.pi * y / 3 + 7 * radius + rng.normal(0, 0.3, 6000)
X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

# %%
# ``staged_predict`` yields the prediction after each module.
model = DeepStackingClassifier((10,) * 4, dropout=0.0, learning_rate=0.02, random_state=0).fit(X_train, y_train)
errors = [np.mean(labels != y_test) for labels in model.staged_predict(X_test)]
print("Test error after each module:", ", ".join(f"{error:.1%}" for error in errors))

# %%
grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 200)] * 2), axis=2).reshape(-1, 2)
figure, axes = plt.subplots(1, 4, figsize=(11, 3.1), layout="constrained")
for number, (ax, labels, error) in enumerate(zip(axes, model.staged_predict(grid), errors, strict=True), 1):
    ax.imshow(labels.reshape(200, 200), extent=(-1, 1, -1, 1), origin="lower", alpha=0.3)
    ax.scatter(*X_test.T, c=y_test, s=3)
    ax.set(title=f"Module {number}: {error:.1%} wrong", xticks=[], yticks=[])
plt.show()
