"""Generated rooms, ray-cast into panoramas with exact depth."""
