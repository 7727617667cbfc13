"""The operations that every model is made of, and the hardware that runs them."""
