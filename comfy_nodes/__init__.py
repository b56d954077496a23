"""Thin ComfyUI nodes over `core`, which they import only when run."""
