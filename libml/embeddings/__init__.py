"""The mathematics of frozen features, in NumPy and SciPy. Nothing here loads TensorFlow."""
