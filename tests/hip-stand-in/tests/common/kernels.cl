#define GLOBAL_ID (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x())

// The block size comes from a hidden argument, and `y` follows four bytes of padding.
kernel void scale(float a, global float *y, unsigned n) {
    unsigned i = GLOBAL_ID;
    if (i < n) y[i] *= a;
}

kernel void nothing(void) {}

kernel void trap(void) { __builtin_trap(); }

// No guard. Each thread notes the block size that it is told.
kernel void fill(global unsigned *y) { y[GLOBAL_ID] = __builtin_amdgcn_workgroup_size_x(); }
