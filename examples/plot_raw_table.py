"""
A network and baselines on a raw DataFrame
==========================================

A DataFrame with strings, missing values and unscaled features goes straight into a network. :func:`skdeep.compare`
scores it against baselines, for which it does the preprocessing.
"""

# %%
# The homes are synthetic. A price depends on the area times the district's rate, and old and new homes cost most.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.inspection import PartialDependenceDisplay

from skdeep import DeepMLPRegressor, compare

rng = np.random.default_rng(0)
homes = pd.DataFrame(
    {
        "area": rng.lognormal(4.5, 0.4, 1000).round(),
        "built": rng.integers(1900, 2025, 1000).astype(float),
        "district": rng.choice(["centre", "harbour", "hills"], 1000),
    }
)
per_metre = homes["district"].map({"centre": 6, "harbour": 4.5, "hills": 3}) + (homes["built"] - 1970) ** 2 / 2000
price = homes["area"] * per_metre * rng.normal(1, 0.05, 1000)
homes.loc[::10, "built"] = np.nan
homes.head(4)

# %%
# Every model is scored on the same folds.
mlp = DeepMLPRegressor((64, 64), random_state=0)
result = compare({"mlp": mlp}, homes, price, scoring="r2")
print(result)
result.plot()

# %%
# Partial dependence plots show what the network has learned.
mlp.fit(homes, price)
_, axes = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
PartialDependenceDisplay.from_estimator(
    mlp, homes.dropna(), list(homes), categorical_features=["district"], grid_resolution=30, ax=axes
)
plt.show()
