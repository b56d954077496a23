"""Camera paths: the type, its file, fixed shapes and the planner."""
