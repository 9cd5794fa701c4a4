"""TensorFlow and the hardware: its import and faults, variables, random draws and workers."""
