"""Three ways to do the work on either side of the compositor: in plain torch, and as kernels of numba and Triton."""
