/* Wavefit's C interface. It needs C99 or C++, and no other header of Wavefit, HIP or CUDA.
 *
 * - A function that can fail returns a status, and wavefit_last_error() then says why.
 * - A handle comes back through the last parameter, which is set to NULL on failure. The caller frees it.
 * - Handles may be freed in any order: each keeps alive what it needs, and so does work that is still running.
 * - Every _free function takes NULL. Elsewhere NULL is WAVEFIT_INVALID_CALL, unless a comment allows it; a function
 *   that returns no status then gives 0 or NULL.
 * - A const handle may be used from many threads at once.
 * - Texts are UTF-8. A text or a list that is returned lives as long as the handle that it came from.
 */
#ifndef WAVEFIT_H
#define WAVEFIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct wavefit_device wavefit_device;
typedef struct wavefit_array wavefit_array;
typedef struct wavefit_pinned wavefit_pinned;
typedef struct wavefit_stream wavefit_stream;
typedef struct wavefit_event wavefit_event;
typedef struct wavefit_graph wavefit_graph;
typedef struct wavefit_module wavefit_module;
typedef struct wavefit_options wavefit_options;
typedef struct wavefit_bundle wavefit_bundle;
typedef struct wavefit_kernel wavefit_kernel;
typedef struct wavefit_profile wavefit_profile;

/* ---- The library and its errors ---- */

/* Later versions may add statuses. */
typedef int32_t wavefit_status;
enum {
    WAVEFIT_OK = 0,
    WAVEFIT_INVALID_CALL = 1,   /* A pointer, a name, a shape or the order of calls is wrong. */
    WAVEFIT_INVALID_KERNEL = 2, /* The kernel is wrong, or cannot be compiled for the device. */
    WAVEFIT_ARGUMENTS = 3,      /* The arguments do not suit the kernel. */
    WAVEFIT_KERNEL_FAILED = 4,  /* The launch stopped, as at a failed assert. */
    WAVEFIT_INVALID_BUNDLE = 5, /* The bundle is unreadable, truncated, altered or too new. */
    WAVEFIT_NO_CODE = 6,        /* The bundle has no code for the device. */
    WAVEFIT_NO_DEVICE = 7,      /* There is no such GPU, or no driver for it. */
    WAVEFIT_OUT_OF_MEMORY = 8,
    WAVEFIT_DEVICE_ERROR = 9,   /* The device refused or failed, and can still be used. */
    WAVEFIT_DEVICE_LOST = 10,   /* The GPU is lost to this process, as after a kernel's fault. */
    WAVEFIT_UNAVAILABLE = 11,   /* The feature was left out of this build. */
    WAVEFIT_INTERNAL = 12       /* A fault in Wavefit itself. */
};

/* Why this thread's last failed call failed. It lives until the thread's next failure, and is never NULL. */
const char *wavefit_last_error(void);
/* Such as "0.1.0". */
const char *wavefit_version(void);
/* Whether this build has "jit", "emulator", "cpu" or "cuda". */
int wavefit_has_feature(const char *name);

/* ---- Types and values ---- */

typedef int32_t wavefit_type;
enum {
    WAVEFIT_BOOL = 1,
    WAVEFIT_I8 = 2,
    WAVEFIT_I16 = 3,
    WAVEFIT_I32 = 4,
    WAVEFIT_I64 = 5,
    WAVEFIT_U8 = 6,
    WAVEFIT_U16 = 7,
    WAVEFIT_U32 = 8,
    WAVEFIT_U64 = 9,
    WAVEFIT_F16 = 10,
    WAVEFIT_BF16 = 11,
    WAVEFIT_F32 = 12,
    WAVEFIT_F64 = 13,
    WAVEFIT_F8E4M3 = 14,
    WAVEFIT_F8E5M2 = 15,
    WAVEFIT_F8E4M3FNUZ = 16,
    WAVEFIT_F8E5M2FNUZ = 17,
    WAVEFIT_ARRAY = 256 /* Only in a wavefit_value. */
};

/* An argument or a result. A bool is in u8, and a float that C lacks has its bits in u16 or u8. */
typedef struct wavefit_value {
    wavefit_type type;
    union {
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
        const wavefit_array *array;
    } as;
} wavefit_value;

/* ---- Devices ---- */

/* name is "auto", "hip[:N]", "cuda[:N]", "cpu" or "emu[:TARGET]". */
wavefit_status wavefit_device_open(const char *name, wavefit_device **device);
void wavefit_device_free(wavefit_device *device);
/* The name that opens it, such as "hip:0". */
const char *wavefit_device_id(const wavefit_device *device);
/* Its name for people. */
const char *wavefit_device_name(const wavefit_device *device);
/* Its target ID, such as "gfx90a:sramecc+:xnack-". */
const char *wavefit_device_target(const wavefit_device *device);
uint64_t wavefit_device_memory_bytes(const wavefit_device *device);
/* Waits for all its streams, and reports what failed. */
wavefit_status wavefit_device_synchronize(const wavefit_device *device);

/* ---- Arrays. Strides and offsets count elements. ---- */

typedef int32_t wavefit_grain;
enum {
    WAVEFIT_FINE = 0,  /* Managed or host memory, or another device's. It is always right, but atomics may be slower. */
    WAVEFIT_COARSE = 1 /* The device's own memory, as hipMalloc gives it. */
};

/* A row-major array, with unspecified contents or with zeros. */
wavefit_status wavefit_array_allocate(const wavefit_device *device, wavefit_type type, size_t rank, const size_t *shape,
                                      wavefit_array **array);
wavefit_status wavefit_array_zeros(const wavefit_device *device, wavefit_type type, size_t rank, const size_t *shape,
                                   wavefit_array **array);
/* An array in the caller's memory, which must outlive it, its views, its graphs and the work on them. address is that
 * of the element with all indices zero. strides may be NULL, for row-major. */
wavefit_status wavefit_array_borrow(const wavefit_device *device, uint64_t address, wavefit_type type, size_t rank,
                                    const size_t *shape, const ptrdiff_t *strides, wavefit_grain grain,
                                    wavefit_array **array);
/* Any view within the same memory, from offset elements after the array's first. strides may be NULL, for row-major. */
wavefit_status wavefit_array_view(const wavefit_array *array, ptrdiff_t offset, size_t rank, const size_t *shape,
                                  const ptrdiff_t *strides, wavefit_array **view);
void wavefit_array_free(wavefit_array *array);
wavefit_type wavefit_array_type(const wavefit_array *array);
size_t wavefit_array_rank(const wavefit_array *array);
const size_t *wavefit_array_shape(const wavefit_array *array);
const ptrdiff_t *wavefit_array_strides(const wavefit_array *array);
uint64_t wavefit_array_address(const wavefit_array *array);
/* Copy all its elements, in row-major order, after the work on it. bytes is exactly their size. */
wavefit_status wavefit_array_write(const wavefit_array *array, const void *from, size_t bytes);
wavefit_status wavefit_array_read(const wavefit_array *array, void *to, size_t bytes);

/* A row-major array of zeros in page-locked host memory, for copies that do not make the host wait. */
wavefit_status wavefit_pinned_zeros(const wavefit_device *device, wavefit_type type, size_t rank, const size_t *shape,
                                    wavefit_pinned **pinned);
void wavefit_pinned_free(wavefit_pinned *pinned);
/* Its first element, which never moves. Do not touch the elements while a copy uses them. */
void *wavefit_pinned_data(const wavefit_pinned *pinned);

/* ---- Streams, events and graphs ---- */

wavefit_status wavefit_stream_create(const wavefit_device *device, wavefit_stream **stream);
/* The caller's hipStream_t or CUstream, which must outlive the handle. NULL is the default stream. */
wavefit_status wavefit_stream_borrow(const wavefit_device *device, void *raw, wavefit_stream **stream);
/* Freeing a created stream waits for its work. */
void wavefit_stream_free(wavefit_stream *stream);
/* Its hipStream_t or CUstream. */
void *wavefit_stream_raw(const wavefit_stream *stream);
wavefit_status wavefit_stream_synchronize(const wavefit_stream *stream);
wavefit_status wavefit_stream_is_done(const wavefit_stream *stream, int *done);
/* Start a copy. Both sides have one type and shape, and are row-major without gaps. */
wavefit_status wavefit_stream_upload(const wavefit_stream *stream, const wavefit_array *to, const wavefit_pinned *from);
wavefit_status wavefit_stream_download(const wavefit_stream *stream, const wavefit_pinned *to,
                                       const wavefit_array *from);
wavefit_status wavefit_stream_copy(const wavefit_stream *stream, const wavefit_array *to, const wavefit_array *from);
wavefit_status wavefit_stream_zero(const wavefit_stream *stream, const wavefit_array *array);

/* An event that happens when the work given so far has ended. */
wavefit_status wavefit_stream_record(const wavefit_stream *stream, wavefit_event **event);
/* Holds the stream's later work back until the event. */
wavefit_status wavefit_stream_wait(const wavefit_stream *stream, const wavefit_event *event);
void wavefit_event_free(wavefit_event *event);
wavefit_status wavefit_event_synchronize(const wavefit_event *event);
wavefit_status wavefit_event_is_done(const wavefit_event *event, int *done);
/* Waits for both. The emulator has no clock, so there it fails. */
wavefit_status wavefit_event_seconds(const wavefit_event *start, const wavefit_event *end, double *seconds);

/* Between these two, the stream's launches and copies are recorded and not run. Scalar arguments are fixed in the
 * graph. What would make the host wait, as a kernel's print does, is an error. */
wavefit_status wavefit_stream_begin_capture(const wavefit_stream *stream);
wavefit_status wavefit_stream_end_capture(const wavefit_stream *stream, wavefit_graph **graph);
wavefit_status wavefit_graph_launch(const wavefit_graph *graph, const wavefit_stream *stream);
void wavefit_graph_free(wavefit_graph *graph);

/* ---- Compiling text. Without the feature "jit", these give WAVEFIT_UNAVAILABLE. ---- */

/* Reads the kernel language. Messages call the text file_name. */
wavefit_status wavefit_module_parse(const char *file_name, const char *text, wavefit_module **module);
void wavefit_module_free(wavefit_module *module);

wavefit_status wavefit_options_create(wavefit_options **options);
void wavefit_options_free(wavefit_options *options);
/* "fast_math", "fuse", "checked", "preload" and "cache" take 0 or 1; "width" and "wave_size" take a number. */
wavefit_status wavefit_options_set(wavefit_options *options, const char *name, int64_t value);
/* Builds a scalar parameter, or a size as WAVEFIT_I64, into the code. */
wavefit_status wavefit_options_pin(wavefit_options *options, const char *name, const wavefit_value *value);

/* options may be NULL. Machine code is made when a launch shows which variants are needed. */
wavefit_status wavefit_module_kernel(const wavefit_module *module, const wavefit_device *device, const char *name,
                                     const wavefit_options *options, wavefit_kernel **kernel);

/* ---- Bundles ---- */

/* A bundle's file, or the folder of a split one. */
wavefit_status wavefit_bundle_open(const char *path, wavefit_bundle **bundle);
/* The bytes are copied. */
wavefit_status wavefit_bundle_from_bytes(const void *bytes, size_t length, wavefit_bundle **bundle);
void wavefit_bundle_free(wavefit_bundle *bundle);
/* The ID of one of its targets, or NULL past the last. */
const char *wavefit_bundle_target(const wavefit_bundle *bundle, size_t index);
/* Prepares a kernel with the code that suits the device best. */
wavefit_status wavefit_bundle_kernel(const wavefit_bundle *bundle, const wavefit_device *device, const char *name,
                                     wavefit_kernel **kernel);

/* ---- Kernels ---- */

typedef struct wavefit_parameter {
    const char *name;
    wavefit_type type; /* Its own, or that of its elements. */
    int32_t writable;
    size_t rank; /* 0 for a scalar. */
} wavefit_parameter;

void wavefit_kernel_free(wavefit_kernel *kernel);
/* NULL past the last. */
const wavefit_parameter *wavefit_kernel_parameter(const wavefit_kernel *kernel, size_t index);
/* 0 past the last. */
wavefit_type wavefit_kernel_result_type(const wavefit_kernel *kernel, size_t index);

/* Hears each line that a kernel prints, during the launch and on its thread. It must return, and not use the kernel. */
typedef void (*wavefit_printer)(void *context, const char *line, size_t length);
/* With NULL, the default, lines go to standard output. No launch of the kernel may be under way. */
wavefit_status wavefit_kernel_set_printer(wavefit_kernel *kernel, wavefit_printer printer, void *context);

/* Checks the arguments and runs the kernel. On a GPU it returns before the work has ended, unless a result, a print or
 * an assert needs the wait. stream may be NULL, for the default one. result_count is the number of the kernel's
 * results, or 0 to drop them. A list may be NULL if its count is 0. */
wavefit_status wavefit_kernel_launch(const wavefit_kernel *kernel, const wavefit_stream *stream,
                                     const wavefit_value *arguments, size_t argument_count, wavefit_value *results,
                                     size_t result_count);

/* ---- Profiles ---- */

/* Between these two, each launch through this handle of the device is timed, which makes it dearer. The second waits. */
wavefit_status wavefit_device_start_profile(const wavefit_device *device);
wavefit_status wavefit_device_finish_profile(const wavefit_device *device, wavefit_profile **profile);
void wavefit_profile_free(wavefit_profile *profile);
/* Calls, time and variants by kernel, for people. */
const char *wavefit_profile_table(const wavefit_profile *profile);
/* JSON in Chrome's trace format. */
const char *wavefit_profile_chrome_trace(const wavefit_profile *profile);

#ifdef __cplusplus
}
#endif

#endif
