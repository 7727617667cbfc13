import numpy as np
import pandas as pd
from sklearn.base import is_classifier


def output(model, X):
    """The finest-grained thing that the model says about each row."""
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
    return np.asarray(getattr(model, method)(X))


def stream(model, X, y, **arguments):
    return model.partial_fit(X, y, **({"classes": [0, 1, 2]} if is_classifier(model) else {}), **arguments)


def orders(n, seed=0):
    """A table with every kind of column, and a target to which each but the id adds."""
    rng = np.random.RandomState(seed)
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.randint(1000, size=n), "D")
    price, shop, is_good = rng.uniform(1, 3000, n), rng.randint(50, size=n), rng.randint(2, size=n)
    hour, days, size = rng.randint(24, size=n), rng.randint(9, size=n), rng.randint(3, size=n)
    words = ["box", "lid", "strap", "cable", "button", "screen"]
    columns = {
        "id": [f"order-{seed}-{i}" for i in range(n)],
        "day": day,
        "sent": (day + pd.to_timedelta(hour, "h")).strftime("%d/%m/%Y %H:%M"),
        "wait": pd.to_timedelta(days, "D"),
        "price": [f"${each:,.2f}" for each in price],
        "shop": [f"s{each}" for each in shop],
        "size": np.array(["S", "M", "L"])[size],
        "review": [" ".join([*rng.choice(words, 4), ["broken", "works"][each]]) for each in is_good],
        "weight": rng.normal(size=n),
    }
    y = 2 * (day.day_of_week > 4) + np.cos(hour / 3.82) + days / 3 + price / 1000 + np.sin(shop) + size + 2 * is_good
    return pd.DataFrame(columns), np.asarray(y)
