"""Colour for what the panorama does not show."""
