"""A simulated hospital, run through the real pipeline."""
