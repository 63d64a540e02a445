// Kernels that each make LLVM use one part of the machine. They read `in` and write `out`, a word for each thread.
#include "device.h"

#define FEATURE(name) KERNEL(BLOCK) name(const unsigned *__restrict__ in, unsigned *__restrict__ out)
#define CALLED __attribute__((device, noinline))

// Short arrays stay in registers, which are then indexed; long ones go to scratch.
template <class T, int LENGTH> DEVICE unsigned private_array(const unsigned *in, unsigned index) {
    T array[LENGTH];
    for (int k = 0; k < LENGTH; k++) array[k] = in[thread_x() + k];
    array[index % LENGTH] = 7;
    return array[index / 256 % LENGTH];
}

FEATURE(private_arrays) {
    unsigned own = in[thread_x()], common = in[0];
    out[thread_x()] = private_array<unsigned, 16>(in, own) + private_array<unsigned, 12>(in, common) +
                      private_array<unsigned, 100>(in, own) + private_array<signed char, 90>(in, own) +
                      private_array<unsigned short, 70>(in, own) + private_array<long, 8>(in, own);
}

__attribute__((constant)) const unsigned short PRIMES[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41};

FEATURE(constant_table) { out[thread_x()] = PRIMES[in[thread_x()] % 13] * PRIMES[in[0] % 13]; }

CALLED unsigned read_through(const unsigned *pointer) { return *pointer + thread_x(); }
CALLED unsigned collatz_steps(unsigned n) { return n <= 1 ? 0 : 3 ^ (1 + collatz_steps(n % 2 ? 3 * n + 1 : n / 2)); }

FEATURE(calls_and_flat_pointers) {
    SHARED unsigned shared[BLOCK];
    unsigned value = in[thread_x()], own = value + 1;
    shared[thread_x()] = value + 2;
    const unsigned *pointer = value % 3 == 0 ? &in[thread_x()] : value % 3 == 1 ? &own : &shared[thread_x()];
    out[thread_x()] = read_through(pointer) + collatz_steps(value % 16);
}

// More live values than registers: spills go to accumulation registers or scratch, and gfx1250 names over 256.
FEATURE(many_live_values) {
    unsigned values[300], hash = 0;
#pragma unroll
    for (int k = 0; k < 300; k++) values[k] = static_cast<const volatile unsigned *>(in)[thread_x() + k];
    hash = static_cast<const volatile unsigned *>(in)[0];
#pragma unroll
    for (int k = 299; k >= 0; k--) hash = (hash ^ hash >> 7) + values[k];
    out[thread_x()] = hash;
}

FEATURE(long_branch) {
    unsigned value = in[thread_x()];
    for (unsigned turn = 0; turn < in[0] % 2 + 2; turn++) {
        if (in[turn] == 0x12345678) asm volatile(".space 160000");
        value = value * 3 + turn;
    }
    out[thread_x()] = value;
}

FEATURE(early_end) {
    static_cast<volatile unsigned *>(out)[thread_x()] = 1;
    if (thread_x() >= 128) asm volatile("s_endpgm" ::: "memory");
    static_cast<volatile unsigned *>(out)[thread_x()] = 2;
}

FEATURE(narrow_lds) {
    SHARED signed char bytes[BLOCK];
    SHARED unsigned short halves[BLOCK];
    // Neighbouring bytes belong to different waves, which is no race.
    bytes[thread_x() % 64 * 4 + thread_x() / 64] = in[thread_x()];
    halves[thread_x()] = in[thread_x()] >> 16;
    barrier();
    out[thread_x()] = bytes[thread_x()] ^ halves[BLOCK - 1 - thread_x()] << 16;
}

#define DPP(control, rows, banks, zero) __builtin_amdgcn_update_dpp(~value, value, control, rows, banks, zero)

FEATURE(rows) {
    unsigned value = in[thread_x()];
    out[thread_x()] = DPP(0x1b, 15, 15, true) + 3 * DPP(0x113, 15, 15, false) + 5 * DPP(0x102, 15, 15, true) +
                      7 * DPP(0x140, 5, 15, false) + 9 * DPP(0x141, 15, 6, false) + 11 * DPP(0x125, 15, 15, false);
}

FEATURE(across_rows) {
    unsigned value = in[thread_x()];
#if defined(__GFX8__) || defined(__GFX9__)
    out[thread_x()] = DPP(0x142, 10, 15, false) + 3 * DPP(0x143, 12, 15, false);
#else
    out[thread_x()] = __builtin_amdgcn_permlanex16(0, value, 0x89abcdef, 0x01234567, false, false) +
                      3 * __builtin_amdgcn_mov_dpp8(value, 0x53977);
#endif
}

#if defined(__GFX11__) || defined(__GFX12__)
FEATURE(across_halves) { out[thread_x()] = __builtin_amdgcn_permlane64(in[thread_x()]); }
#endif

FEATURE(lanes) {
    unsigned value = in[thread_x()];
    unsigned long odd = __builtin_amdgcn_ballot_w64(value % 2);
    out[thread_x()] = __builtin_amdgcn_mbcnt_hi(odd >> 32, __builtin_amdgcn_mbcnt_lo(odd, 0)) +
                      3 * __builtin_amdgcn_readlane(value, 5) + 5 * __builtin_amdgcn_ds_swizzle(value, 0x101f) +
                      7 * __builtin_amdgcn_ds_bpermute(value % 64 * 4, value);
}

KERNEL(BLOCK) geometry(unsigned *out) {
    unsigned x = __builtin_amdgcn_workgroup_size_x(), y = __builtin_amdgcn_workgroup_size_y();
    unsigned z = __builtin_amdgcn_workgroup_size_z(), thread_z = __builtin_amdgcn_workitem_id_z();
    unsigned width = __builtin_amdgcn_grid_size_x(), height = __builtin_amdgcn_grid_size_y();
    unsigned block_z = __builtin_amdgcn_workgroup_id_z();
    unsigned at = ((block_z * z + thread_z) * height + block_y() * y + thread_y()) * width + block_x() * x + thread_x();
    out[at] = block_z << 20 | block_y() << 16 | block_x() << 12 | thread_z << 8 | thread_y() << 4 | thread_x();
}
