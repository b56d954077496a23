"""Four ways to blend the same binned splats into pixels."""
