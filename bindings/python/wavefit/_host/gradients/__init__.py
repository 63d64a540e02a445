"""The tape: it records launches, and gives gradients by running their reverse kernels."""
