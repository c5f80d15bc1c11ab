"""The predictive likelihood of a finite population's total."""
