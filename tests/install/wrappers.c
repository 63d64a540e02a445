/* Calls what `wavefit bindgen` wrote for awkward.wf. It is compiled as C and as C++. */
#ifndef __cplusplus
#include <complex.h>
#endif
#include <errno.h>

#include "awkward.h"
#include "check.h"

static void every_type_comes_back(const awkward_kernels *kernels) {
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t flag, u8, small[4];
    uint16_t u16, f16, bf16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
    OK(awkward_echo(kernels, NULL, 2, -2, -300, -70000, INT64_MIN, 250, 65000, 4000000000u, UINT64_MAX, 0x3c00, 0x3f80, 1.5f,
                    -2.25, 1, 2, 3, 4, &flag, &i8, &i16, &i32, &i64, &u8, &u16, &u32, &u64, &f16, &bf16, &f32, &f64,
                    &small[0], &small[1], &small[2], &small[3]));
    CHECK(flag == 1 && i8 == -2 && i16 == -300 && i32 == -70000 && i64 == INT64_MIN);
    CHECK(u8 == 250 && u16 == 65000 && u32 == 4000000000u && u64 == UINT64_MAX);
    CHECK(f16 == 0x3c00 && bf16 == 0x3f80 && f32 == 1.5f && f64 == -2.25 && memcmp(small, "\1\2\3\4", 4) == 0);
}

int main(void) {
    wavefit_device *device;
    wavefit_array *array;
    awkward_kernels kernels;
    int64_t digits;
    int32_t number;
    uint16_t halves[2];
    size_t length = 2;
    OK(wavefit_device_open("hip", &device));
    FAILS(awkward_load(NULL, &kernels), WAVEFIT_INVALID_CALL, "`device` is NULL");
    OK(awkward_load(device, &kernels));
    every_type_comes_back(&kernels);

    OK(awkward_type(&kernels, NULL, 1, 2, 3, 4, 5, 6, 7, 8, 9, &digits));
    CHECK(digits == 123456789);
    OK(awkward_load_(&kernels, NULL, 9, 8, 7, 6, 5, 4, 3, 2, 1, &digits));
    CHECK(digits == 987654321);
    OK(awkward_close(&kernels, NULL));
    OK(awkward_fillAll(&kernels, NULL, NULL));
    OK(awkward_u00e4nderung(&kernels, NULL, &number));
    CHECK(number == 2);

    OK(wavefit_array_zeros(device, WAVEFIT_F16, 1, &length, &array));
    OK(awkward_fill_all(&kernels, NULL, array, 0x3c00));
    OK(wavefit_array_read(array, halves, sizeof halves));
    CHECK(halves[0] == 0x3c00 && halves[1] == 0x3c00);
    FAILS(awkward_fill_all(&kernels, NULL, array, 0xbc00), WAVEFIT_KERNEL_FAILED, "-1.0 is not positive");

    awkward_free(&kernels);
    FAILS(awkward_close(&kernels, NULL), WAVEFIT_INVALID_CALL, "`kernel` is NULL");
    wavefit_array_free(array);
    wavefit_device_free(device);
    return 0;
}
