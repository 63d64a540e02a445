//! The variants of a bundle, which must serve every launch.
