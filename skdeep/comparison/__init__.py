"""Cross-validate models beside shallow baselines."""
