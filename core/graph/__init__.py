"""The scene graph: what things there are, how they relate, and where they stand."""
