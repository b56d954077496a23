"""OmniRoam: the transformer, its checkpoints, the video codec and the three samplers."""
