"""The Bayesian path: the PyMC graph, sampling and conjugate forms."""
