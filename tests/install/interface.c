/* Calls every function of wavefit.h, rightly and wrongly, with the stand-in for HIP.
 *
 *   interface BUNDLE OTHER
 *
 * BUNDLE has saxpy for the GPU, and OTHER has code for other GPUs only.
 */
#include <dlfcn.h>
#include <pthread.h>

#include "check.h"

#define LENGTH 1000

static const size_t length = LENGTH;
static wavefit_device *device;
static wavefit_kernel *saxpy;

static wavefit_array *counting(void) {
    float values[LENGTH];
    wavefit_array *array;
    for (int place = 0; place < LENGTH; place++) values[place] = (float)place;
    OK(wavefit_array_allocate(device, WAVEFIT_F32, 1, &length, &array));
    OK(wavefit_array_write(array, values, sizeof values));
    return array;
}

static int is_counting_by(const wavefit_array *array, float step) {
    float values[LENGTH];
    OK(wavefit_array_read(array, values, sizeof values));
    for (int place = 0; place < LENGTH; place++) {
        if (values[place] != step * (float)place) return 0;
    }
    return 1;
}

static wavefit_status launch(const wavefit_kernel *kernel, const wavefit_stream *stream, float a, const wavefit_array *x,
                             const wavefit_array *y) {
    wavefit_value arguments[] = {{WAVEFIT_F32, {.f32 = a}}, {WAVEFIT_ARRAY, {.array = x}}, {WAVEFIT_ARRAY, {.array = y}}};
    return wavefit_kernel_launch(kernel, stream, arguments, 3, NULL, 0);
}

static void devices(void) {
    wavefit_device *other = (wavefit_device *)&other;
    CHECK(strcmp(wavefit_last_error(), "") == 0 && strchr(wavefit_version(), '.') != NULL);
    FAILS(wavefit_device_open("abacus", &other), WAVEFIT_INVALID_CALL, "unknown device `abacus`");
    CHECK(other == NULL);
    FAILS(wavefit_device_open("hip:7", &other), WAVEFIT_NO_DEVICE, "7");
    FAILS(wavefit_device_open("\xff", &other), WAVEFIT_INVALID_CALL, "`name` is not UTF-8");
    FAILS(wavefit_device_open(NULL, &other), WAVEFIT_INVALID_CALL, "`name` is NULL");
    FAILS(wavefit_device_open("hip", NULL), WAVEFIT_INVALID_CALL, "is NULL");
    OK(wavefit_device_open("hip", &device));
    CHECK(strcmp(wavefit_device_id(device), "hip:0") == 0 && strncmp(wavefit_device_target(device), "gfx942:", 7) == 0);
    CHECK(*wavefit_device_name(device) != 0 && wavefit_device_memory_bytes(device) > 0 && wavefit_device_id(NULL) == NULL);
}

static void bundles(const char *path, const char *other_path) {
    static char bytes[1 << 20];
    wavefit_bundle *bundle;
    wavefit_kernel *kernel;
    FILE *file = fopen(path, "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    FAILS(wavefit_bundle_from_bytes(bytes, size - 1, &bundle), WAVEFIT_INVALID_BUNDLE, "truncated");
    FAILS(wavefit_bundle_from_bytes(NULL, 0, &bundle), WAVEFIT_INVALID_BUNDLE, "not a Wavefit bundle");
    FAILS(wavefit_bundle_open("absent.wfb", &bundle), WAVEFIT_INVALID_BUNDLE, "absent.wfb");

    OK(wavefit_bundle_open(other_path, &bundle));
    CHECK(strcmp(wavefit_bundle_target(bundle, 0), "gfx1100") == 0 && wavefit_bundle_target(bundle, 1) == NULL);
    FAILS(wavefit_bundle_kernel(bundle, device, "saxpy", &kernel), WAVEFIT_NO_CODE, "it has gfx1100");
    wavefit_bundle_free(bundle);

    OK(wavefit_bundle_from_bytes(bytes, size, &bundle));
    memset(bytes, 0, size);
    FAILS(wavefit_bundle_kernel(bundle, device, "daxpy", &kernel), WAVEFIT_INVALID_CALL, "no kernel `daxpy`");
    OK(wavefit_bundle_kernel(bundle, device, "saxpy", &saxpy));
    wavefit_bundle_free(bundle);

    const wavefit_parameter *y = wavefit_kernel_parameter(saxpy, 2);
    CHECK(strcmp(y->name, "y") == 0 && y->type == WAVEFIT_F32 && y->writable && y->rank == 1);
    CHECK(wavefit_kernel_parameter(saxpy, 3) == NULL && wavefit_kernel_result_type(saxpy, 0) == 0);
}

static void arrays(void) {
    const size_t shape[] = {2, 3}, huge[] = {(size_t)1 << 40, (size_t)1 << 40};
    const ptrdiff_t strides[] = {-1, 100};
    float values[6];
    wavefit_array *array = counting(), *view, *borrowed;
    OK(wavefit_array_view(array, 5, 2, shape, strides, &view));
    CHECK(wavefit_array_type(view) == WAVEFIT_F32 && wavefit_array_rank(view) == 2 && wavefit_array_shape(view)[1] == 3);
    CHECK(wavefit_array_strides(view)[0] == -1 && wavefit_array_address(view) == wavefit_array_address(array) + 20);
    wavefit_array_free(array);
    OK(wavefit_array_read(view, values, sizeof values));
    CHECK(values[0] == 5 && values[2] == 205 && values[4] == 104);

    OK(wavefit_array_borrow(device, wavefit_array_address(view), WAVEFIT_F32, 2, shape, NULL, WAVEFIT_COARSE, &borrowed));
    OK(wavefit_array_read(borrowed, values, sizeof values));
    CHECK(values[0] == 5 && values[5] == 10);
    wavefit_array_free(borrowed);

    FAILS(wavefit_array_read(view, values, 20), WAVEFIT_INVALID_CALL, "has 24 bytes, not 20");
    FAILS(wavefit_array_write(view, NULL, 24), WAVEFIT_INVALID_CALL, "`from` is NULL");
    FAILS(wavefit_array_view(view, LENGTH, 2, shape, NULL, &array), WAVEFIT_INVALID_CALL, "reaches outside");
    FAILS(wavefit_array_zeros(device, 99, 2, shape, &array), WAVEFIT_INVALID_CALL, "99 is no scalar's");
    FAILS(wavefit_array_zeros(device, WAVEFIT_U8, 1000, shape, &array), WAVEFIT_INVALID_CALL, "`rank` must be");
    FAILS(wavefit_array_zeros(device, WAVEFIT_U8, 2, huge, &array), WAVEFIT_OUT_OF_MEMORY, "too large");
    FAILS(wavefit_array_allocate(device, WAVEFIT_F64, 1, huge, &array), WAVEFIT_OUT_OF_MEMORY, "");
    FAILS(wavefit_array_borrow(device, 0, WAVEFIT_U8, 1, shape, NULL, WAVEFIT_FINE, &array), WAVEFIT_INVALID_CALL, "NULL");
    wavefit_array_free(view);
}

static void wrong_launches(void) {
    wavefit_array *x = counting(), *integers;
    wavefit_value values[3] = {{WAVEFIT_F64, {.f64 = 1}}, {WAVEFIT_ARRAY, {.array = x}}, {WAVEFIT_ARRAY, {.array = x}}};
    OK(wavefit_array_zeros(device, WAVEFIT_I32, 1, &length, &integers));
    FAILS(launch(saxpy, NULL, 1, x, integers), WAVEFIT_ARGUMENTS, "`y` must be `[f32; n]`");
    FAILS(launch(saxpy, NULL, 1, x, NULL), WAVEFIT_INVALID_CALL, "arguments[2]: `as.array` is NULL");
    FAILS(wavefit_kernel_launch(saxpy, NULL, values, 3, NULL, 0), WAVEFIT_ARGUMENTS, "`a` must be `f32`, not `f64`");
    FAILS(wavefit_kernel_launch(saxpy, NULL, NULL, 0, NULL, 0), WAVEFIT_ARGUMENTS, "takes 3 arguments");
    FAILS(wavefit_kernel_launch(saxpy, NULL, values, 3, values, 1), WAVEFIT_ARGUMENTS, "has 0 results, not 1");
    wavefit_array_free(x);
    wavefit_array_free(integers);
}

static void streams(void) {
    wavefit_stream *first, *second, *borrowed;
    wavefit_event *start, *end;
    wavefit_pinned *pinned;
    wavefit_array *x = counting(), *y = counting();
    int done;
    double seconds = -1;
    OK(wavefit_stream_create(device, &first));
    OK(wavefit_stream_create(device, &second));
    OK(wavefit_stream_borrow(device, wavefit_stream_raw(second), &borrowed));
    OK(wavefit_pinned_zeros(device, WAVEFIT_F32, 1, &length, &pinned));
    float *host = wavefit_pinned_data(pinned);
    host[7] = 100;

    OK(wavefit_stream_record(first, &start));
    OK(wavefit_stream_upload(first, y, pinned));
    OK(launch(saxpy, first, 3, x, y));
    OK(wavefit_stream_record(first, &end));
    OK(wavefit_stream_wait(borrowed, end));
    OK(wavefit_stream_copy(borrowed, x, y));
    OK(wavefit_stream_zero(borrowed, y));
    OK(wavefit_stream_download(borrowed, pinned, x));
    OK(wavefit_stream_synchronize(borrowed));
    CHECK(host[7] == 121 && host[8] == 24 && is_counting_by(y, 0));
    OK(wavefit_event_synchronize(end));
    CHECK(wavefit_stream_is_done(second, &done) == WAVEFIT_OK && done);
    CHECK(wavefit_event_is_done(end, &done) == WAVEFIT_OK && done);
    CHECK(wavefit_event_seconds(start, end, &seconds) == WAVEFIT_OK && seconds >= 0);
    FAILS(wavefit_stream_upload(first, y, NULL), WAVEFIT_INVALID_CALL, "`from` is NULL");

    wavefit_stream_free(borrowed);
    wavefit_stream_free(second);
    wavefit_stream_free(first);
    wavefit_event_free(start);
    wavefit_event_free(end);
    wavefit_pinned_free(pinned);
    wavefit_array_free(x);
    wavefit_array_free(y);
}

static void graphs(void) {
    wavefit_stream *stream;
    wavefit_graph *graph;
    wavefit_array *x = counting(), *y = counting();
    OK(wavefit_stream_create(device, &stream));
    FAILS(wavefit_stream_end_capture(stream, &graph), WAVEFIT_INVALID_CALL, "not being captured");
    OK(wavefit_stream_begin_capture(stream));
    OK(launch(saxpy, stream, 2, x, y));
    FAILS(wavefit_stream_synchronize(stream), WAVEFIT_INVALID_CALL, "being captured");
    OK(wavefit_stream_end_capture(stream, &graph));
    wavefit_array_free(x);
    CHECK(is_counting_by(y, 1));
    OK(wavefit_graph_launch(graph, stream));
    OK(wavefit_graph_launch(graph, stream));
    OK(wavefit_device_synchronize(device));
    CHECK(is_counting_by(y, 5));
    wavefit_stream_free(stream);
    wavefit_graph_free(graph);
    wavefit_array_free(y);
}

static void profiles(void) {
    wavefit_profile *profile;
    wavefit_array *x = counting();
    FAILS(wavefit_device_finish_profile(device, &profile), WAVEFIT_INVALID_CALL, "profile");
    OK(wavefit_device_start_profile(device));
    OK(launch(saxpy, NULL, 2, x, x));
    OK(wavefit_device_finish_profile(device, &profile));
    CHECK(strstr(wavefit_profile_table(profile), "saxpy") && strstr(wavefit_profile_chrome_trace(profile), "traceEvents"));
    wavefit_profile_free(profile);
    wavefit_array_free(x);
}

static void *use_the_kernel(void *name) {
    wavefit_device *absent;
    wavefit_array *x = counting(), *y = counting();
    CHECK(wavefit_device_open(name, &absent) != WAVEFIT_OK);
    for (int round = 0; round < 20; round++) OK(launch(saxpy, NULL, 1, x, y));
    CHECK(is_counting_by(y, 21) && strstr(wavefit_last_error(), name) != NULL);
    wavefit_array_free(x);
    wavefit_array_free(y);
    return NULL;
}

static void threads_share_a_kernel_but_not_their_errors(void) {
    pthread_t threads[3];
    char names[3][6] = {"north", "east", "south"};
    for (int place = 0; place < 3; place++) CHECK(pthread_create(&threads[place], NULL, use_the_kernel, names[place]) == 0);
    for (int place = 0; place < 3; place++) CHECK(pthread_join(threads[place], NULL) == 0);
}

static void keep_line(void *kept, const char *line, size_t bytes) {
    memcpy(kept, line, bytes + 1);
}

static void compiling(void) {
    const char *text = "kernel pick(x: [f32; n], at: i64) -> f32 {\n print(\"at {}\", at);\n return x[at];\n}";
    wavefit_module *module;
    wavefit_options *options;
    wavefit_kernel *kernel;
    wavefit_array *x = counting();
    wavefit_value arguments[] = {{WAVEFIT_ARRAY, {.array = x}}, {WAVEFIT_I64, {.i64 = 7}}}, result;
    wavefit_value size = {WAVEFIT_I64, {.i64 = LENGTH}};
    char line[32] = "";
    FAILS(wavefit_module_parse("bad.wf", "kernel k() { y = 1; }", &module), WAVEFIT_INVALID_KERNEL, "bad.wf:1:14: ");
    OK(wavefit_module_parse("pick.wf", text, &module));
    OK(wavefit_options_create(&options));
    OK(wavefit_options_set(options, "checked", 1));
    OK(wavefit_options_set(options, "verify", 1));
    OK(wavefit_options_pin(options, "n", &size));
    FAILS(wavefit_options_set(options, "checked", 2), WAVEFIT_INVALID_CALL, "takes 0 or 1, not 2");
    FAILS(wavefit_options_set(options, "haste", 1), WAVEFIT_INVALID_CALL, "unknown option `haste`");
    OK(wavefit_options_set_text(options, "without", "narrow"));
    FAILS(wavefit_options_set_text(options, "shape", "round"), WAVEFIT_INVALID_CALL, "only loop, guard, exact");
    FAILS(wavefit_module_kernel(module, device, "prick", NULL, &kernel), WAVEFIT_INVALID_CALL, "`pick`");
    OK(wavefit_module_kernel(module, device, "pick", options, &kernel));
    wavefit_module_free(module);
    wavefit_options_free(options);

    CHECK(wavefit_kernel_warning(kernel, 0) == NULL);
    OK(wavefit_kernel_set_printer(kernel, keep_line, line));
    OK(wavefit_kernel_launch(kernel, NULL, arguments, 2, &result, 1));
    CHECK(wavefit_kernel_result_type(kernel, 0) == WAVEFIT_F32 && result.type == WAVEFIT_F32 && result.as.f32 == 7);
    CHECK(strcmp(line, "at 7") == 0);
    arguments[1].as.i64 = LENGTH;
    FAILS(wavefit_kernel_launch(kernel, NULL, arguments, 2, &result, 1), WAVEFIT_KERNEL_FAILED, "pick.wf:3:");
    wavefit_array_free(x);
    OK(wavefit_array_zeros(device, WAVEFIT_F32, 1, (size_t[]){9}, &x));
    arguments[0].as.array = x;
    FAILS(wavefit_kernel_launch(kernel, NULL, arguments, 2, NULL, 0), WAVEFIT_ARGUMENTS, "[f32; 1000]");
    wavefit_array_free(x);
    wavefit_kernel_free(kernel);
}

static void warnings(void) {
    const char *text = "kernel k() { parallel for i in 0..128 block(128) {\n if i < 64 { barrier(); } } }";
    wavefit_module *module;
    wavefit_kernel *kernel;
    OK(wavefit_module_parse("half.wf", text, &module));
    OK(wavefit_module_kernel(module, device, "k", NULL, &kernel));
    CHECK(strstr(wavefit_kernel_warning(kernel, 0), "half.wf:2:") != NULL && wavefit_kernel_warning(kernel, 1) == NULL);
    wavefit_kernel_free(kernel);
    wavefit_module_free(module);
}

static void what_is_left_out_says_so(void) {
    wavefit_module *module;
    wavefit_options *options;
    wavefit_kernel *kernel;
    wavefit_device *other;
    wavefit_builder *builder;
    CHECK(!wavefit_has_feature("emulator") && !wavefit_has_feature("cpu") && wavefit_has_feature("cuda"));
    FAILS(wavefit_module_parse("k.wf", "kernel k() {}", &module), WAVEFIT_UNAVAILABLE, "without the feature `jit`");
    FAILS(wavefit_options_create(&options), WAVEFIT_UNAVAILABLE, "`jit`");
    FAILS(wavefit_builder_create(&builder), WAVEFIT_UNAVAILABLE, "`jit`");
    FAILS(wavefit_builder_barrier(builder), WAVEFIT_UNAVAILABLE, "`jit`");
    FAILS(wavefit_module_kernel(module, device, "k", options, &kernel), WAVEFIT_UNAVAILABLE, "`jit`");
    FAILS(wavefit_device_open("emu", &other), WAVEFIT_UNAVAILABLE, "`emulator`");
    FAILS(wavefit_device_open("cpu", &other), WAVEFIT_UNAVAILABLE, "`cpu`");
}

/* One of the stand-in's counts of what has not been given back. */
static size_t live(const char *name) {
    size_t (*count)(void);
    *(void **)&count = dlsym(dlopen(getenv("WAVEFIT_HIP_LIBRARY"), RTLD_NOW | RTLD_NOLOAD), name);
    CHECK(count != NULL);
    return count();
}

int main(int count, char **arguments) {
    CHECK(count == 3);
    devices();
    bundles(arguments[1], arguments[2]);
    arrays();
    wrong_launches();
    streams();
    graphs();
    profiles();
    threads_share_a_kernel_but_not_their_errors();
    if (wavefit_has_feature("jit")) compiling(), warnings(); else what_is_left_out_says_so();

    CHECK(live("wavefitStandInLiveModules") > 0);
    wavefit_device_free(device);
    wavefit_kernel_free(saxpy);
    wavefit_kernel_free(NULL);
    CHECK(live("wavefitStandInLiveAllocations") == 0 && live("wavefitStandInLiveModules") == 0);
    printf("%s\n", wavefit_has_feature("jit") ? "full" : "small");
    return 0;
}
