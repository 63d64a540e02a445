//! The HIP loader.
