"""Reading and writing 360 video."""
