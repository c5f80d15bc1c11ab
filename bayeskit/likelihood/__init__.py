"""The likelihood path: objectives, their maxima and their profiles, in NumPy and SciPy."""
