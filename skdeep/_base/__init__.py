"""What all the estimators share: the base class, reading the arguments of fit, and callbacks."""
