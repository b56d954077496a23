"""Errors, settings, progress, files and devices."""
