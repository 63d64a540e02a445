//! Kernels that were compiled ahead of time.
