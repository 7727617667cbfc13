"""Learning rules, samplers and likelihoods for energy-based models."""
