/* Runs kernels that were compiled ahead of time, so that it needs only the small library, with no LLVM.
 *
 *   wavefit bundle ../kernels/saxpy.wf ../kernels/dot.wf --target gfx942,gfx1100,gfx11-generic,amdgcnspirv,sm_80 -o blas.wfb
 *   wavefit bindgen blas.wfb --language c -o blas.h
 *   cc bundled.c $(pkg-config --cflags --libs wavefit) -o bundled && ./bundled
 */
#include <stdio.h>

#include "blas.h"

int main(void) {
    float values[] = {1, 2, 3}, sum = 0;
    size_t n = 3, one = 1;
    wavefit_device *device = NULL;
    wavefit_stream *stream = NULL;
    wavefit_array *x = NULL, *y = NULL, *total = NULL;
    blas_kernels blas = {{NULL}};

    int failed = wavefit_device_open("auto", &device)
        || blas_load(device, &blas)
        || wavefit_stream_create(device, &stream)
        || wavefit_array_allocate(device, WAVEFIT_F32, 1, &n, &x)
        || wavefit_array_zeros(device, WAVEFIT_F32, 1, &n, &y)
        || wavefit_array_zeros(device, WAVEFIT_F32, 1, &one, &total)
        || wavefit_array_write(x, values, sizeof values)
        || blas_saxpy(&blas, stream, 2, x, y)
        || blas_dot(&blas, stream, x, y, total)
        || wavefit_array_read(total, &sum, sizeof sum);
    if (failed) {
        fprintf(stderr, "error: %s\n", wavefit_last_error());
    } else {
        printf("%s: x . 2x = %g\n", wavefit_device_id(device), sum);
    }

    wavefit_array_free(x);
    wavefit_array_free(y);
    wavefit_array_free(total);
    wavefit_stream_free(stream);
    blas_free(&blas);
    wavefit_device_free(device);
    return failed;
}
