//! Wavefit's intermediate representation and kernel language.
