//! An emulator that executes AMDGPU code objects.
