"""Directions, panorama sampling, cameras and frames of reference."""
