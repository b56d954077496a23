"""Gaussian splats: the type, rendering, fitting and files."""
