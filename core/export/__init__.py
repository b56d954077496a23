"""Splats for other tools: fewer of them, their surface as a mesh, and posed pictures."""
