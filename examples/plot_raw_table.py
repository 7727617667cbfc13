"""
From a raw CSV to a saved model
===============================

Which invoices will be paid late? The file has dates, prices with currency signs, customer codes, free text and empty
cells. It goes into the network as pandas reads it, and the model is then checked, explained and saved.
"""

# %%
# The invoices are synthetic. Some customers and some notes mean trouble, and so do large amounts and December.
import tempfile
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skdeep import DeepMLPClassifier, plot

rng, n = np.random.default_rng(0), 4000
customer, amount = rng.zipf(1.3, n) % 300, rng.lognormal(7, 1, n)
issued = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(730, size=n), "D")
remark = rng.choice(["delivered on time", "repeat order", "price disputed", "damaged in transit"], n)
risk = rng.normal(size=300)[customer] + np.log(amount / 1000) / 2 + 1.5 * (issued.month == 12)
risk += 1.2 * np.isin(remark, ["price disputed", "damaged in transit"])
columns = {
    "invoice": [f"INV-{number:06d}" for number in range(n)],
    "issued": issued.strftime("%d/%m/%Y"),
    "customer": [f"C{each:03d}" for each in customer],
    "amount": [f"${each:,.2f}" for each in amount],
    "region": rng.choice(["north", "south", "export", None], n),
    "note": [f"{each}, order {rng.integers(9999)}" for each in remark],
    "paid": np.where(rng.random(n) < expit(risk - 2.5), "late", "on time"),
}
folder = Path(tempfile.mkdtemp())
pd.DataFrame(columns).to_csv(folder / "invoices.csv", index=False)

# %%
# The file needs no cleaning.
invoices = pd.read_csv(folder / "invoices.csv")
invoices.head(4)

# %%
# ``describe`` shows how each column was read.
is_late = invoices.pop("paid") == "late"
X, X_test, y, y_test = train_test_split(invoices, is_late, stratify=is_late, random_state=0)
model = DeepMLPClassifier(column_types={"invoice": "ignore"}, random_state=0).fit(X, y)
model.preprocessor_.describe()

# %%
# ``fit`` has calibrated the probabilities, as the test invoices show. The importances are by column of the file.
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
CalibrationDisplay.from_estimator(model, X_test, y_test, strategy="quantile", ax=left)
plot.feature_importances(model, ax=right)
plt.show()

# %%
# The saved model includes its preprocessing, so it takes raw rows too.
joblib.dump(model, folder / "late_payment.joblib")
chances = joblib.load(folder / "late_payment.joblib").predict_proba(X_test)[:, 1]
print(f"ROC AUC {roc_auc_score(y_test, chances):.2f}")
print(f"Late invoices: {chances.sum():.0f} expected, {y_test.sum()} observed")
