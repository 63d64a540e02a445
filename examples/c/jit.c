/* Compiles a kernel from text, and runs it on the best device that there is.
 *
 *   cc jit.c $(pkg-config --cflags --libs wavefit) -o jit && ./jit
 */
#include <stdio.h>
#include <wavefit.h>

static const char SOURCE[] =
    "kernel saxpy(a: f32, x: [f32; n], y: mut [f32; n]) {\n"
    "    parallel for i in 0..n { y[i] = a * x[i] + y[i]; }\n"
    "}\n";

int main(void) {
    float x[] = {1, 2, 3}, y[] = {10, 20, 30};
    size_t n = 3;
    wavefit_device *device = NULL;
    wavefit_module *module = NULL;
    wavefit_kernel *saxpy = NULL;
    wavefit_array *device_x = NULL, *device_y = NULL;

    /* Success is 0, so the first failure ends the chain. */
    int failed = wavefit_device_open("auto", &device)
        || wavefit_module_parse("saxpy.wf", SOURCE, &module)
        || wavefit_module_kernel(module, device, "saxpy", NULL, &saxpy)
        || wavefit_array_allocate(device, WAVEFIT_F32, 1, &n, &device_x)
        || wavefit_array_allocate(device, WAVEFIT_F32, 1, &n, &device_y)
        || wavefit_array_write(device_x, x, sizeof x)
        || wavefit_array_write(device_y, y, sizeof y);
    if (!failed) {
        wavefit_value arguments[] = {
            {WAVEFIT_F32, {.f32 = 2}},
            {WAVEFIT_ARRAY, {.array = device_x}},
            {WAVEFIT_ARRAY, {.array = device_y}},
        };
        failed = wavefit_kernel_launch(saxpy, NULL, arguments, 3, NULL, 0) || wavefit_array_read(device_y, y, sizeof y);
    }
    if (failed) {
        fprintf(stderr, "error: %s\n", wavefit_last_error());
    } else {
        printf("%s: %g %g %g\n", wavefit_device_id(device), y[0], y[1], y[2]);
    }

    wavefit_array_free(device_x);
    wavefit_array_free(device_y);
    wavefit_kernel_free(saxpy);
    wavefit_module_free(module);
    wavefit_device_free(device);
    return failed;
}
