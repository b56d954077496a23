"""The scene as a mesh: build, cast to a new position, complete, fuse."""
