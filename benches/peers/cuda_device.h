// What the HIP kernels ask of their device.h, in CUDA. With it in that header's place, nvcc compiles them unchanged.
#pragma once

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define DEVICE __device__ __forceinline__
#define SHARED __shared__

#define __builtin_expf expf
#define __builtin_fabsf fabsf
#define __builtin_floorf floorf
#define __builtin_fmaxf fmaxf
#define __builtin_logf logf
#define __builtin_sqrtf sqrtf
#define __builtin_bit_cast(type, value) __float_as_##type(value)

typedef unsigned Lanes;

constexpr int WAVE = 32;
constexpr int BLOCK = 256;
constexpr int WAVES = BLOCK / WAVE;
// Of a table that a block adds to in shared memory, so that few lanes meet in a bank. The fastest on an H100.
constexpr int TABLE_COPIES = 16;

DEVICE int thread_x() { return threadIdx.x; }
DEVICE int thread_y() { return threadIdx.y; }
DEVICE int block_x() { return blockIdx.x; }
DEVICE int block_y() { return blockIdx.y; }
DEVICE int element() { return block_x() * BLOCK + thread_x(); }
DEVICE float inverse_sqrt(float x) { return rsqrtf(x); }
DEVICE void barrier() { __syncthreads(); }
DEVICE void atomic_max(int *place, int value) { atomicMax(place, value); }
DEVICE int shared_add(int *place, int value) { return atomicAdd_block(place, value); }
DEVICE int from_first_lane(int value) { return __shfl_sync(~0u, value, 0); }
DEVICE Lanes wave_ballot(bool vote) { return __ballot_sync(~0u, vote); }
DEVICE int count_of(Lanes lanes) { return __popc(lanes); }
DEVICE int rank_in(Lanes lanes) { return __popc(lanes & ((1u << thread_x() % WAVE) - 1)); }

template <class T> DEVICE T atomic_add(T *place, T value) { return atomicAdd(place, value); }
template <class T> DEVICE T shuffle(T value, int lane) { return __shfl_sync(~0u, value, lane); }

// Only thread 0 gets the result.
template <class Combine> DEVICE float block_reduce(float value, Combine combine) {
    SHARED float of_wave[WAVES];
    for (int distance = WAVE / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    if (thread_x() % WAVE == 0) of_wave[thread_x() / WAVE] = value;
    barrier();
    for (int wave = 1; wave < WAVES && thread_x() == 0; wave++) value = combine(value, of_wave[wave]);
    return value;
}
