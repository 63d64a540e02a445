"""What simulations need, written as kernels are."""
