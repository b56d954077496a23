"""Putting a source panorama's detail back into the frames of a walk that starts from it."""
