//! HIP's C interface over Wavefit's emulator, for tests.
