"""Inference from estimating equations: their values and slopes, GMM, empirical likelihood and GEE."""
