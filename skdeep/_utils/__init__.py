"""Small tools that every layer above the training loop uses."""
