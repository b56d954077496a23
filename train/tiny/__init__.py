"""A whole set of small models, trained from nothing on a CPU, to show that the trainers and the samplers work."""
