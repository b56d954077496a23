"""Writing 360 video."""
