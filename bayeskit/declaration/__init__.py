"""What a model says: parameters, expressions, distributions, priors and formulas."""
