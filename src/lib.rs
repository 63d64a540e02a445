//! A JIT kernel compiler for AMD GPUs.
