//! Wavefit's passes and its lowering to AMDGPU code objects.
