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
typedef struct wavefit_builder wavefit_builder;
typedef struct wavefit_options wavefit_options;
typedef struct wavefit_bundle wavefit_bundle;
typedef struct wavefit_kernel wavefit_kernel;
typedef struct wavefit_algorithms wavefit_algorithms;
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
/* The view of its bytes as another type. If that has another width, the last axis must have no gaps, and gets as long
 * as its bytes allow. */
wavefit_status wavefit_array_reinterpret(const wavefit_array *array, wavefit_type type, wavefit_array **view);
void wavefit_array_free(wavefit_array *array);
wavefit_type wavefit_array_type(const wavefit_array *array);
size_t wavefit_array_rank(const wavefit_array *array);
const size_t *wavefit_array_shape(const wavefit_array *array);
const ptrdiff_t *wavefit_array_strides(const wavefit_array *array);
uint64_t wavefit_array_address(const wavefit_array *array);
/* Copy all its elements, in row-major order, after the work on it. bytes is exactly their size. The gaps
 * between a view's elements are never written. */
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
 * graph. What would make the host wait, as a kernel's print does, is an error. A kernel whose loop ends on the device
 * may be recorded, and each replay then waits for that loop. */
wavefit_status wavefit_stream_begin_capture(const wavefit_stream *stream);
wavefit_status wavefit_stream_end_capture(const wavefit_stream *stream, wavefit_graph **graph);
wavefit_status wavefit_graph_launch(const wavefit_graph *graph, const wavefit_stream *stream);
void wavefit_graph_free(wavefit_graph *graph);

/* ---- Compiling text. Without the feature "jit", these give WAVEFIT_UNAVAILABLE. ---- */

/* Reads the kernel language. Messages call the text file_name. */
wavefit_status wavefit_module_parse(const char *file_name, const char *text, wavefit_module **module);
void wavefit_module_free(wavefit_module *module);
/* Writes it in the kernel language, as snprintf would: at most capacity bytes, of which the last is a NUL. length is
 * that of the whole text, without the NUL. to may be NULL if capacity is 0. */
wavefit_status wavefit_module_text(const wavefit_module *module, char *to, size_t capacity, size_t *length);
/* Likewise, with each statement's place in the source, which parsing keeps. */
wavefit_status wavefit_module_text_with_places(const wavefit_module *module, char *to, size_t capacity, size_t *length);
/* Adds LLVM bitcode that defines external functions, for the targets of its kind. Messages call it name. */
wavefit_status wavefit_module_link(wavefit_module *module, const char *name, const void *bitcode, size_t length);

/* Flags of wavefit_module_differentiate. Give one of the first two. */
enum {
    WAVEFIT_FORWARD_MODE = 1,
    WAVEFIT_REVERSE_MODE = 2,
    /* A promise that no tangent or adjoint array, and no array that is written, overlaps another or itself. */
    WAVEFIT_ARRAYS_APART = 4
};
/* Makes a copy of the module with one more kernel: the derivative of kernel, by all its parameters that hold floats but
 * those named in constants. It is called kernel_forward or kernel_reverse, with underscores added if that name is taken.
 * It takes the original's parameters and then x_tangent or x_adjoint for each x, as docs/gradients.md describes. */
wavefit_status wavefit_module_differentiate(const wavefit_module *module, const char *kernel, uint32_t flags,
                                            const char *const *constants, size_t constant_count,
                                            wavefit_module **derived);

wavefit_status wavefit_options_create(wavefit_options **options);
void wavefit_options_free(wavefit_options *options);
/* The options are those of the command, with "_" for "-" and no "no-". A switch, such as "fast_math", takes 0 or 1.
 * With "verify", a launch gives WAVEFIT_INTERNAL in place of running code that differs from the interpreter. */
wavefit_status wavefit_options_set(wavefit_options *options, const char *name, int64_t value);
/* For those that take a name: "shape", and "without", which adds a pass at each call. */
wavefit_status wavefit_options_set_text(wavefit_options *options, const char *name, const char *value);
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
    int32_t is_array;
} wavefit_parameter;

void wavefit_kernel_free(wavefit_kernel *kernel);
/* NULL past the last. */
const wavefit_parameter *wavefit_kernel_parameter(const wavefit_kernel *kernel, size_t index);
/* What is surely wrong with it, though it compiles. NULL past the last. */
const char *wavefit_kernel_warning(const wavefit_kernel *kernel, size_t index);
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

/* ---- Algorithms on whole arrays of one axis. Without the feature "jit", these give WAVEFIT_UNAVAILABLE. ----
 *
 * Each compiles what it needs once, and makes the host wait for nothing. stream may be NULL, for the default one. */

typedef int32_t wavefit_reduction;
enum { WAVEFIT_SUM = 1, WAVEFIT_MIN = 2, WAVEFIT_MAX = 3 };
typedef int32_t wavefit_order;
enum { WAVEFIT_ASCENDING = 1, WAVEFIT_DESCENDING = 2 };

wavefit_status wavefit_algorithms_create(const wavefit_device *device, wavefit_algorithms **algorithms);
void wavefit_algorithms_free(wavefit_algorithms *algorithms);
/* Combines all of x into the one element of result, in the type of that. */
wavefit_status wavefit_algorithms_reduce(const wavefit_algorithms *algorithms, const wavefit_stream *stream,
                                         wavefit_reduction how, const wavefit_array *x, const wavefit_array *result);
/* y[i] combines x[0] to x[i], or to x[i - 1]. y may be x. */
wavefit_status wavefit_algorithms_scan(const wavefit_algorithms *algorithms, const wavefit_stream *stream,
                                       wavefit_reduction how, const wavefit_array *x, const wavefit_array *y);
wavefit_status wavefit_algorithms_exclusive_scan(const wavefit_algorithms *algorithms, const wavefit_stream *stream,
                                                 wavefit_reduction how, const wavefit_array *x, const wavefit_array *y);
/* Copies the values whose bool flags are set to the start of y, as far as that has room. The one i64 of count gets how
 * many are set. */
wavefit_status wavefit_algorithms_select(const wavefit_algorithms *algorithms, const wavefit_stream *stream,
                                         const wavefit_array *x, const wavefit_array *flags, const wavefit_array *y,
                                         const wavefit_array *count);
/* A stable sort in place. Each value moves with its key, and values may be NULL. */
wavefit_status wavefit_algorithms_sort(const wavefit_algorithms *algorithms, const wavefit_stream *stream,
                                       wavefit_order order, const wavefit_array *keys, const wavefit_array *values);

/* ---- Profiles ---- */

/* Between these two, each launch through this handle of the device is timed, which makes it dearer. The second waits. */
wavefit_status wavefit_device_start_profile(const wavefit_device *device);
wavefit_status wavefit_device_finish_profile(const wavefit_device *device, wavefit_profile **profile);
void wavefit_profile_free(wavefit_profile *profile);
/* Calls, time and variants by kernel, for people. */
const char *wavefit_profile_table(const wavefit_profile *profile);
/* JSON in Chrome's trace format. */
const char *wavefit_profile_chrome_trace(const wavefit_profile *profile);

/* ---- Building a module without text. Without the feature "jit", these give WAVEFIT_UNAVAILABLE. ----
 *
 * A builder makes a module's functions one after another, by the rules of the kernel language. It is for one thread at a
 * time. Its calls can be nested, as in wavefit_builder_add(b, wavefit_builder_mul(b, a, x), y): it keeps the first
 * failure, and every later call gives that status again, or 0 in place of an id. So it is enough to test
 * wavefit_builder_finish. A list may be NULL if its count is 0. */

/* A value, a variable, a loop, a function or a source of one builder. It is never 0. A value can be used until the
 * branch or the loop that it was made in ends, and a constant in any function. */
typedef uint32_t wavefit_id;

wavefit_status wavefit_builder_create(wavefit_builder **builder);
void wavefit_builder_free(wavefit_builder *builder);
/* Its first failure, if it has had one. */
wavefit_status wavefit_builder_status(wavefit_builder *builder);
/* Gives the module, or the first failure. Either way the builder then starts a new module. */
wavefit_status wavefit_builder_finish(wavefit_builder *builder, wavefit_module **module);

wavefit_status wavefit_builder_begin_kernel(wavefit_builder *builder, const char *name);
/* A device function, which must be ended before it is called. */
wavefit_status wavefit_builder_begin_function(wavefit_builder *builder, const char *name);
/* Ends either, and gives the function. */
wavefit_id wavefit_builder_end_function(wavefit_builder *builder);
/* Ends a device function that has only its signature, as the function symbol of the bitcode that wavefit_module_link
 * adds. It takes scalars, and arrays of rank 0 as pointers. A pure one's result follows from its arguments. */
wavefit_id wavefit_builder_end_external(wavefit_builder *builder, const char *symbol, int is_pure);

/* Types that this builder's parameters, results, arrays and views can have, laid out as in C. A launch passes a value
 * of one as its scalars, and an array with one more axis: that of a vector's components, or of a struct's bytes. */
wavefit_type wavefit_builder_vector_type(wavefit_builder *builder, wavefit_type element, size_t components);
wavefit_type wavefit_builder_struct_type(wavefit_builder *builder, const char *name, const char *const *field_names,
                                         const wavefit_type *field_types, size_t count);
/* A vector of its components, or a struct of its fields. With none it is zero, and one scalar fills a vector. */
wavefit_id wavefit_builder_compose(wavefit_builder *builder, wavefit_type type, const wavefit_id *members,
                                   size_t count);
/* A struct's field, by its constant place, or a vector's component. Of an array, it is the array of those. */
wavefit_id wavefit_builder_member(wavefit_builder *builder, wavefit_id whole, wavefit_id index);
/* A struct or a vector with one of them replaced. */
wavefit_id wavefit_builder_with_member(wavefit_builder *builder, wavefit_id whole, wavefit_id index, wavefit_id member);

/* A file of the DSL's user. Its text may be empty. */
wavefit_id wavefit_builder_source(wavefit_builder *builder, const char *file_name, const char *text);
/* The function's next calls come from this place, which every message about them then names: when building, compiling
 * or running. Lines and columns count from 1, and columns and length in characters. */
wavefit_status wavefit_builder_at(wavefit_builder *builder, wavefit_id source, uint32_t line, uint32_t column,
                                  uint32_t length);

/* Each adds a parameter. A dimension is a constant or a size. Only a device function can take a fragment. */
wavefit_id wavefit_builder_parameter(wavefit_builder *builder, const char *name, wavefit_type type);
wavefit_id wavefit_builder_array_parameter(wavefit_builder *builder, const char *name, wavefit_type type,
                                           const wavefit_id *dims, size_t rank);
wavefit_id wavefit_builder_mut_array_parameter(wavefit_builder *builder, const char *name, wavefit_type type,
                                               const wavefit_id *dims, size_t rank);
wavefit_id wavefit_builder_fragment_parameter(wavefit_builder *builder, const char *name, wavefit_type type,
                                              uint32_t rows, uint32_t columns);
/* The i64 size of this name, which must be a dimension of some array parameter. */
wavefit_id wavefit_builder_size(wavefit_builder *builder, const char *name);
/* Each adds a result. */
wavefit_status wavefit_builder_result(wavefit_builder *builder, wavefit_type type);
wavefit_status wavefit_builder_fragment_result(wavefit_builder *builder, wavefit_type type, uint32_t rows,
                                               uint32_t columns);

/* A constant of an integer type, or a bool, that holds the number. A u64 takes its bits. */
wavefit_id wavefit_builder_integer(wavefit_builder *builder, wavefit_type type, int64_t number);
/* The number, rounded to a float type. */
wavefit_id wavefit_builder_float(wavefit_builder *builder, wavefit_type type, double number);
/* An array of zeros, and a block's, which starts undefined. In a parallel loop the first is a thread's own, and shapes
 * are constant or follow from pinned arguments. Outside one it is a temporary, which such loops may write. */
wavefit_id wavefit_builder_private_array(wavefit_builder *builder, const char *name, wavefit_type type,
                                         const wavefit_id *dims, size_t rank);
wavefit_id wavefit_builder_shared_array(wavefit_builder *builder, const char *name, wavefit_type type,
                                        const wavefit_id *dims, size_t rank);
/* A kernel's temporary that starts undefined. */
wavefit_id wavefit_builder_temporary_array(wavefit_builder *builder, const char *name, wavefit_type type,
                                           const wavefit_id *dims, size_t rank);
/* A read-only array of constants, which are given in row-major order. */
wavefit_id wavefit_builder_table(wavefit_builder *builder, const char *name, wavefit_type type, const wavefit_id *dims,
                                 size_t rank, const wavefit_id *elements, size_t count);
/* A variable has the type of its first value. The name is for messages. */
wavefit_id wavefit_builder_variable(wavefit_builder *builder, const char *name, wavefit_id initial);
wavefit_id wavefit_builder_get(wavefit_builder *builder, wavefit_id variable);
wavefit_status wavefit_builder_set(wavefit_builder *builder, wavefit_id variable, wavefit_id value);

/* A value's type, or that of its elements. */
wavefit_type wavefit_builder_type(wavefit_builder *builder, wavefit_id value);
/* The axes of an array, or 0 for any other value. */
size_t wavefit_builder_rank(wavefit_builder *builder, wavefit_id value);
/* The length of an axis, as an i64. */
wavefit_id wavefit_builder_length(wavefit_builder *builder, wavefit_id array, size_t axis);
/* A row or a slice, in the same memory. Of each of the first count axes it has the range from a start up to an end,
 * the one index start if the end is 0, or all if both are 0. Variables and wavefit_builder_select take arrays too. */
wavefit_id wavefit_builder_view(wavefit_builder *builder, wavefit_id array, const wavefit_id *starts,
                                const wavefit_id *ends, size_t count);

/* The bytes of an array of scalars as another type. For a scalar the last axis gets as long as its bytes allow; for a
 * vector or a struct it holds one. */
wavefit_id wavefit_builder_reinterpret(wavefit_builder *builder, wavefit_id array, wavefit_type type);

/* wavefit_builder_end closes each of the next five. */
wavefit_status wavefit_builder_begin_if(wavefit_builder *builder, wavefit_id condition);
wavefit_status wavefit_builder_begin_else(wavefit_builder *builder);
/* Gives the index, which goes from start up to end, and stops before it. */
wavefit_id wavefit_builder_begin_for(wavefit_builder *builder, wavefit_id start, wavefit_id end);
/* Gives the loop, which repeats until it is left. */
wavefit_id wavefit_builder_begin_loop(wavefit_builder *builder);
/* starts, ends and indices have rank items, and indices gets an i64 for each axis. block fixes the threads of a block,
 * with a number for each axis or one for the last; with none, Wavefit chooses. grid caps the blocks, unless it is 0. */
wavefit_status wavefit_builder_begin_parallel(wavefit_builder *builder, const wavefit_id *starts,
                                              const wavefit_id *ends, size_t rank, const wavefit_id *block,
                                              size_t block_count, wavefit_id grid, wavefit_id *indices);
wavefit_status wavefit_builder_end(wavefit_builder *builder);
/* The innermost open loop of any kind, for the next two. */
wavefit_id wavefit_builder_innermost_loop(wavefit_builder *builder);
wavefit_status wavefit_builder_break(wavefit_builder *builder, wavefit_id loop);
wavefit_status wavefit_builder_continue(wavefit_builder *builder, wavefit_id loop);
wavefit_status wavefit_builder_return(wavefit_builder *builder, const wavefit_id *values, size_t count);
/* result_count is the number of the function's results. */
wavefit_status wavefit_builder_call(wavefit_builder *builder, wavefit_id function, const wavefit_id *arguments,
                                    size_t count, wavefit_id *results, size_t result_count);

/* Opens the body of a fragment_map. arguments gets count + 2 values: the row, the column, and each fragment's element. */
wavefit_status wavefit_builder_begin_map(wavefit_builder *builder, const wavefit_id *fragments, size_t count,
                                         wavefit_id *arguments);
/* Closes it with an element of the result, and gives the whole. */
wavefit_id wavefit_builder_end_map(wavefit_builder *builder, wavefit_id element);

/* Each {} in the text takes a value. */
wavefit_status wavefit_builder_print(wavefit_builder *builder, const char *text, const wavefit_id *values,
                                     size_t count);
wavefit_status wavefit_builder_assert(wavefit_builder *builder, wavefit_id condition, const char *text,
                                      const wavefit_id *values, size_t count);

/* The operators and built-in functions of the kernel language follow. Those of arithmetic take vectors and fragments
 * too, by elements. They are generated from the table of operations. */
/* The operations begin. */
/* a + b. Integers wrap. */
wavefit_id wavefit_builder_add(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a - b. Integers wrap. */
wavefit_id wavefit_builder_sub(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a * b. Integers wrap. */
wavefit_id wavefit_builder_mul(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a / b. Integers round toward zero, and a / 0 is 0. */
wavefit_id wavefit_builder_div(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a % b, with the sign of a. For integers, a % 0 is a. */
wavefit_id wavefit_builder_rem(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a << count, the count taken modulo the width. */
wavefit_id wavefit_builder_shl(wavefit_builder *builder, wavefit_id a, wavefit_id count);
/* a >> count, the count taken modulo the width. A signed a keeps its sign. */
wavefit_id wavefit_builder_shr(wavefit_builder *builder, wavefit_id a, wavefit_id count);
/* a & b. */
wavefit_id wavefit_builder_and(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a ^ b. */
wavefit_id wavefit_builder_xor(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a | b. */
wavefit_id wavefit_builder_or(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a == b. */
wavefit_id wavefit_builder_eq(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a != b. */
wavefit_id wavefit_builder_ne(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a < b. */
wavefit_id wavefit_builder_lt(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a <= b. */
wavefit_id wavefit_builder_le(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a > b. */
wavefit_id wavefit_builder_gt(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a >= b. */
wavefit_id wavefit_builder_ge(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* -a. Integers wrap. */
wavefit_id wavefit_builder_neg(wavefit_builder *builder, wavefit_id a);
/* !a. */
wavefit_id wavefit_builder_not(wavefit_builder *builder, wavefit_id a);
/* a as ty. */
wavefit_id wavefit_builder_cast(wavefit_builder *builder, wavefit_id a, wavefit_type ty);
/* a if the condition holds, else b. */
wavefit_id wavefit_builder_select(wavefit_builder *builder, wavefit_id condition, wavefit_id a, wavefit_id b);
/* The magnitude. Integers wrap. */
wavefit_id wavefit_builder_abs(wavefit_builder *builder, wavefit_id a);
/* The lesser, ignoring a NaN. */
wavefit_id wavefit_builder_min(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* The greater, ignoring a NaN. */
wavefit_id wavefit_builder_max(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* min(max(a, low), high). */
wavefit_id wavefit_builder_clamp(wavefit_builder *builder, wavefit_id a, wavefit_id low, wavefit_id high);
/* a * b + c, rounded once. */
wavefit_id wavefit_builder_fma(wavefit_builder *builder, wavefit_id a, wavefit_id b, wavefit_id c);
/* The square root. */
wavefit_id wavefit_builder_sqrt(wavefit_builder *builder, wavefit_id a);
/* One over the square root. */
wavefit_id wavefit_builder_rsqrt(wavefit_builder *builder, wavefit_id a);
/* The cube root. */
wavefit_id wavefit_builder_cbrt(wavefit_builder *builder, wavefit_id a);
/* Rounds down. */
wavefit_id wavefit_builder_floor(wavefit_builder *builder, wavefit_id a);
/* Rounds up. */
wavefit_id wavefit_builder_ceil(wavefit_builder *builder, wavefit_id a);
/* Rounds toward zero. */
wavefit_id wavefit_builder_trunc(wavefit_builder *builder, wavefit_id a);
/* Rounds to nearest, ties to even. */
wavefit_id wavefit_builder_round(wavefit_builder *builder, wavefit_id a);
/* e to the power of a. */
wavefit_id wavefit_builder_exp(wavefit_builder *builder, wavefit_id a);
/* 2 to the power of a. */
wavefit_id wavefit_builder_exp2(wavefit_builder *builder, wavefit_id a);
/* exp(a) - 1, accurate near zero. */
wavefit_id wavefit_builder_expm1(wavefit_builder *builder, wavefit_id a);
/* The natural logarithm. */
wavefit_id wavefit_builder_log(wavefit_builder *builder, wavefit_id a);
/* The logarithm to base 2. */
wavefit_id wavefit_builder_log2(wavefit_builder *builder, wavefit_id a);
/* The logarithm to base 10. */
wavefit_id wavefit_builder_log10(wavefit_builder *builder, wavefit_id a);
/* log(1 + a), accurate near zero. */
wavefit_id wavefit_builder_log1p(wavefit_builder *builder, wavefit_id a);
/* a to the power of b. */
wavefit_id wavefit_builder_pow(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* The sine. */
wavefit_id wavefit_builder_sin(wavefit_builder *builder, wavefit_id a);
/* The cosine. */
wavefit_id wavefit_builder_cos(wavefit_builder *builder, wavefit_id a);
/* The tangent. */
wavefit_id wavefit_builder_tan(wavefit_builder *builder, wavefit_id a);
/* The inverse sine. */
wavefit_id wavefit_builder_asin(wavefit_builder *builder, wavefit_id a);
/* The inverse cosine. */
wavefit_id wavefit_builder_acos(wavefit_builder *builder, wavefit_id a);
/* The inverse tangent. */
wavefit_id wavefit_builder_atan(wavefit_builder *builder, wavefit_id a);
/* The angle of the point (x, y). */
wavefit_id wavefit_builder_atan2(wavefit_builder *builder, wavefit_id y, wavefit_id x);
/* The hyperbolic sine. */
wavefit_id wavefit_builder_sinh(wavefit_builder *builder, wavefit_id a);
/* The hyperbolic cosine. */
wavefit_id wavefit_builder_cosh(wavefit_builder *builder, wavefit_id a);
/* The hyperbolic tangent. */
wavefit_id wavefit_builder_tanh(wavefit_builder *builder, wavefit_id a);
/* The error function. */
wavefit_id wavefit_builder_erf(wavefit_builder *builder, wavefit_id a);
/* sqrt(a * a + b * b), without undue overflow. */
wavefit_id wavefit_builder_hypot(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* The magnitude of a with the sign of b. */
wavefit_id wavefit_builder_copysign(wavefit_builder *builder, wavefit_id a, wavefit_id b);
/* a, with a derivative of zero. */
wavefit_id wavefit_builder_stop_gradient(wavefit_builder *builder, wavefit_id a);
/* a, whose derivative has slope times that of x added to it. */
wavefit_id wavefit_builder_with_slope(wavefit_builder *builder, wavefit_id a, wavefit_id x, wavefit_id slope);
/* Whether a is NaN. */
wavefit_id wavefit_builder_is_nan(wavefit_builder *builder, wavefit_id a);
/* Whether a is infinite. */
wavefit_id wavefit_builder_is_inf(wavefit_builder *builder, wavefit_id a);
/* The bits that are set. */
wavefit_id wavefit_builder_count_ones(wavefit_builder *builder, wavefit_id a);
/* The clear bits above the highest set one. */
wavefit_id wavefit_builder_leading_zeros(wavefit_builder *builder, wavefit_id a);
/* The clear bits below the lowest set one. */
wavefit_id wavefit_builder_trailing_zeros(wavefit_builder *builder, wavefit_id a);
/* A float's encoding, as the unsigned integer of its width. */
wavefit_id wavefit_builder_to_bits(wavefit_builder *builder, wavefit_id a);
/* The float of type ty with this encoding. */
wavefit_id wavefit_builder_float_from_bits(wavefit_builder *builder, wavefit_id bits, wavefit_type ty);
/* Reads an element. */
wavefit_id wavefit_builder_load(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices, size_t count);
/* Writes an element. */
wavefit_status wavefit_builder_store(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                     size_t count, wavefit_id value);
/* Reads an element atomically. */
wavefit_id wavefit_builder_atomic_load(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                       size_t count);
/* Writes an element atomically. */
wavefit_status wavefit_builder_atomic_store(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                            size_t count, wavefit_id value);
/* Adds to an element, and gives its old value. */
wavefit_id wavefit_builder_atomic_add(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                      size_t count, wavefit_id value);
/* Subtracts from an element, and gives its old value. */
wavefit_id wavefit_builder_atomic_sub(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                      size_t count, wavefit_id value);
/* Keeps the lesser, ignoring a NaN, and gives the old value. */
wavefit_id wavefit_builder_atomic_min(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                      size_t count, wavefit_id value);
/* Keeps the greater, ignoring a NaN, and gives the old value. */
wavefit_id wavefit_builder_atomic_max(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                      size_t count, wavefit_id value);
/* &= on an element; gives its old value. */
wavefit_id wavefit_builder_atomic_and(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                      size_t count, wavefit_id value);
/* |= on an element; gives its old value. */
wavefit_id wavefit_builder_atomic_or(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                     size_t count, wavefit_id value);
/* ^= on an element; gives its old value. */
wavefit_id wavefit_builder_atomic_xor(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                      size_t count, wavefit_id value);
/* Replaces an element, and gives its old value. */
wavefit_id wavefit_builder_atomic_exchange(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                           size_t count, wavefit_id value);
/* Replaces an element that has the bits of expected; gives its old value. */
wavefit_id wavefit_builder_atomic_cas(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                      size_t count, wavefit_id expected, wavefit_id value);
/* An acquire-release fence within the block. */
wavefit_status wavefit_builder_block_fence(wavefit_builder *builder);
/* An acquire-release fence across the device. */
wavefit_status wavefit_builder_device_fence(wavefit_builder *builder);
/* The thread's place in its block, along one of the block's axes. */
wavefit_id wavefit_builder_thread_id(wavefit_builder *builder, wavefit_id axis);
/* The block's place in the range, along one of the block's axes. */
wavefit_id wavefit_builder_block_id(wavefit_builder *builder, wavefit_id axis);
/* The lanes of a wave. */
wavefit_id wavefit_builder_wave_size(wavefit_builder *builder);
/* The thread's place in its wave. */
wavefit_id wavefit_builder_lane_id(wavefit_builder *builder);
/* Waits for the block, and orders memory within it. */
wavefit_status wavefit_builder_barrier(wavefit_builder *builder);
/* The sum over the block. */
wavefit_id wavefit_builder_block_sum(wavefit_builder *builder, wavefit_id a);
/* The least in the block, ignoring NaNs. */
wavefit_id wavefit_builder_block_min(wavefit_builder *builder, wavefit_id a);
/* The greatest in the block, ignoring NaNs. */
wavefit_id wavefit_builder_block_max(wavefit_builder *builder, wavefit_id a);
/* The sum over the block's threads up to and with this one. */
wavefit_id wavefit_builder_block_scan_add(wavefit_builder *builder, wavefit_id a);
/* The sum over the wave. */
wavefit_id wavefit_builder_wave_sum(wavefit_builder *builder, wavefit_id a);
/* The least in the wave, ignoring NaNs. */
wavefit_id wavefit_builder_wave_min(wavefit_builder *builder, wavefit_id a);
/* The greatest in the wave, ignoring NaNs. */
wavefit_id wavefit_builder_wave_max(wavefit_builder *builder, wavefit_id a);
/* The a of another lane. The lane's number wraps. */
wavefit_id wavefit_builder_wave_shuffle(wavefit_builder *builder, wavefit_id a, wavefit_id lane);
/* A bit for each lane in which the condition holds. */
wavefit_id wavefit_builder_wave_ballot(wavefit_builder *builder, wavefit_id condition);
/* Whether the condition holds in some lane. */
wavefit_id wavefit_builder_wave_any(wavefit_builder *builder, wavefit_id condition);
/* Whether the condition holds in every lane. */
wavefit_id wavefit_builder_wave_all(wavefit_builder *builder, wavefit_id condition);
/* A fragment with one value in every element. */
wavefit_id wavefit_builder_fragment_splat(wavefit_builder *builder, wavefit_id value, wavefit_id rows,
                                          wavefit_id columns);
/* The fragment that starts at an element, along the last two axes. Past their ends it is zero. */
wavefit_id wavefit_builder_fragment_load(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                         size_t count, wavefit_id rows, wavefit_id columns);
/* Writes a fragment from an element on, but for what is past the ends of the last two axes. */
wavefit_status wavefit_builder_fragment_store(wavefit_builder *builder, wavefit_id array, const wavefit_id *indices,
                                              size_t count, wavefit_id fragment);
/* The matrix product of a and b, plus c. */
wavefit_id wavefit_builder_fragment_mma(wavefit_builder *builder, wavefit_id a, wavefit_id b, wavefit_id c);
/* The transpose. */
wavefit_id wavefit_builder_fragment_transpose(wavefit_builder *builder, wavefit_id a);
/* The sums along an axis, which is left 1 long. */
wavefit_id wavefit_builder_fragment_sum(wavefit_builder *builder, wavefit_id a, wavefit_id axis);
/* The least along an axis, ignoring NaNs. */
wavefit_id wavefit_builder_fragment_min(wavefit_builder *builder, wavefit_id a, wavefit_id axis);
/* The greatest along an axis, ignoring NaNs. */
wavefit_id wavefit_builder_fragment_max(wavefit_builder *builder, wavefit_id a, wavefit_id axis);
/* The operations end. */

#ifdef __cplusplus
}
#endif

#endif
