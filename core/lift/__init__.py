"""Poses from a 360 video."""
