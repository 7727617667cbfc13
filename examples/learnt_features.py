"""Compress digits to eight numbers, and see how much of their class survives."""

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skdeep import RBMTransformer, StackedAutoencoder

X, y = load_digits(return_X_y=True)
for encoder in PCA(8), RBMTransformer(8, random_state=0), StackedAutoencoder(8, corruption=0.2, random_state=0):
    accuracy = cross_val_score(make_pipeline(encoder, KNeighborsClassifier()), X, y, cv=3).mean()
    print(f"{type(encoder).__name__}: accuracy {accuracy:.3f}")
