"""The scikit-learn side: parameters, validation, labels and fitted attributes."""
