"""A frame with strings, gaps and raw scales goes straight in."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score

from skdeep import DeepMLPRegressor

rng = np.random.default_rng(0)
homes = pd.DataFrame(
    {
        "area": rng.lognormal(4.5, 0.4, 1000),
        "built": rng.integers(1900, 2025, 1000),
        "district": pd.Categorical(rng.choice(["centre", "harbour", "hills"], 1000)),
    }
)
per_metre = homes["district"].map({"centre": 6000, "harbour": 4500, "hills": 3000}).astype(float)
price = homes["area"] * (per_metre + (homes["built"] - 1970) ** 2 / 2) * rng.normal(1, 0.05, 1000)
homes.loc[::10, "built"] = np.nan

for model in DeepMLPRegressor(random_state=0), HistGradientBoostingRegressor():
    print(f"{type(model).__name__}: R² {cross_val_score(model, homes, price, cv=3).mean():.3f}")
