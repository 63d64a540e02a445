/* The builder: every form against the text that it must equal, and its misuse. */
#include "check.h"

static wavefit_builder *b;

static wavefit_id number(int64_t value) { return wavefit_builder_integer(b, WAVEFIT_I64, value); }

static char *text_of(const wavefit_module *module) {
    size_t length, again;
    char start[4], *text;
    OK(wavefit_module_text(module, NULL, 0, &length));
    CHECK((text = malloc(length + 1)) != NULL);
    OK(wavefit_module_text(module, text, length + 1, &again));
    CHECK(again == length && strlen(text) == length);
    OK(wavefit_module_text(module, start, sizeof start, &again));
    CHECK(again == length && strlen(start) == 3 && strncmp(start, text, 3) == 0);
    return text;
}

/* Ends the module, which must be the one that the parser makes of this source. */
static wavefit_module *finish_as(const char *source) {
    wavefit_module *built, *parsed;
    OK(wavefit_builder_finish(b, &built));
    OK(wavefit_module_parse("expected.wf", source, &parsed));
    char *found = text_of(built), *expected = text_of(parsed);
    if (strcmp(found, expected) != 0) fprintf(stderr, "built:\n%s\nexpected:\n%s\n", found, expected);
    CHECK(strcmp(found, expected) == 0);
    free(found);
    free(expected);
    wavefit_module_free(parsed);
    return built;
}

static void control_flow_calls_and_places(void) {
    wavefit_id source = wavefit_builder_source(b, "user.dsl", ""), results[2], x, n, i, sum, loop, half;
    wavefit_builder_begin_function(b, "split");
    results[0] = wavefit_builder_parameter(b, "v", WAVEFIT_I64);
    wavefit_builder_result(b, WAVEFIT_I64);
    wavefit_builder_result(b, WAVEFIT_F32);
    results[1] = wavefit_builder_cast(b, results[0], WAVEFIT_F32);
    wavefit_builder_return(b, results, 2);
    wavefit_id split = wavefit_builder_end_function(b);

    wavefit_builder_begin_kernel(b, "walk");
    n = wavefit_builder_size(b, "n");
    x = wavefit_builder_array_parameter(b, "x", WAVEFIT_I64, &n, 1);
    wavefit_builder_result(b, WAVEFIT_F32);
    CHECK(wavefit_builder_rank(b, x) == 1 && wavefit_builder_rank(b, n) == 0 && wavefit_builder_type(b, x) == WAVEFIT_I64);
    sum = wavefit_builder_variable(b, "sum", wavefit_builder_float(b, WAVEFIT_F32, 0.5));
    i = wavefit_builder_begin_for(b, number(0), wavefit_builder_length(b, x, 0));
    loop = wavefit_builder_innermost_loop(b);
    wavefit_builder_begin_if(b, wavefit_builder_eq(b, i, number(1)));
    wavefit_builder_continue(b, loop);
    wavefit_builder_begin_else(b);
    /* The results may go where the arguments came from. */
    results[0] = i;
    wavefit_builder_call(b, split, results, 1, results, 2);
    wavefit_builder_set(b, sum, wavefit_builder_add(b, wavefit_builder_get(b, sum), results[1]));
    wavefit_builder_end(b);
    wavefit_builder_end(b);
    loop = wavefit_builder_begin_loop(b);
    wavefit_builder_break(b, loop);
    wavefit_builder_end(b);
    half = wavefit_builder_get(b, sum);
    wavefit_builder_print(b, "sum {}", &half, 1);
    wavefit_builder_at(b, source, 7, 3, 1);
    wavefit_builder_assert(b, wavefit_builder_lt(b, n, number(5)), "{} is long", &n, 1);
    wavefit_builder_return(b, &half, 1);
    wavefit_builder_end_function(b);
    wavefit_module *module = finish_as(
        "fn split(v: i64) -> (i64, f32) { return (v, v as f32); }\n"
        "kernel walk(x: [i64; n]) -> f32 { var sum = 0.5;\n"
        "  for i in 0..n { if i == 1 { continue; } else { let (a, f) = split(i); sum = sum + f; } }\n"
        "  loop { break; } print(\"sum {}\", sum); assert(n < 5, \"{} is long\", n); return sum; }");

    wavefit_device *device;
    wavefit_kernel *kernel;
    OK(wavefit_device_open("emu:gfx942", &device));
    OK(wavefit_module_kernel(module, device, "walk", NULL, &kernel));
    for (size_t length = 4; length <= 5; length++) {
        wavefit_array *array;
        OK(wavefit_array_zeros(device, WAVEFIT_I64, 1, &length, &array));
        wavefit_value argument = {WAVEFIT_ARRAY, {.array = array}}, result;
        wavefit_status status = wavefit_kernel_launch(kernel, NULL, &argument, 1, &result, 1);
        if (length == 4) CHECK(status == WAVEFIT_OK && result.as.f32 == 5.5f);
        if (length == 5) FAILS(status, WAVEFIT_KERNEL_FAILED, "user.dsl:7:3: ");
        wavefit_array_free(array);
    }
    wavefit_kernel_free(kernel);
    wavefit_device_free(device);
    wavefit_module_free(module);
}

static void blocks_atomics_and_fragments(void) {
    wavefit_builder_begin_function(b, "marked");
    wavefit_id sides[] = {number(16), number(16)}, corner[] = {number(0), number(0)}, at[2], arguments[3];
    wavefit_id f = wavefit_builder_fragment_parameter(b, "f", WAVEFIT_I64, 16, 16);
    wavefit_builder_fragment_result(b, WAVEFIT_I64, 16, 16);
    wavefit_builder_begin_map(b, &f, 1, arguments);
    f = wavefit_builder_end_map(b, wavefit_builder_clamp(b, arguments[2], arguments[0], arguments[1]));
    wavefit_builder_return(b, &f, 1);
    wavefit_id marked = wavefit_builder_end_function(b);

    wavefit_builder_begin_kernel(b, "k");
    wavefit_id y = wavefit_builder_mut_array_parameter(b, "y", WAVEFIT_I64, sides, 2);
    wavefit_id ends[] = {number(2), number(64)};
    wavefit_builder_begin_parallel(b, corner, ends, 2, &ends[1], 1, number(3), at);
    wavefit_id s = wavefit_builder_shared_array(b, "s", WAVEFIT_I64, sides, 2);
    wavefit_id p = wavefit_builder_private_array(b, "p", WAVEFIT_I64, sides, 1);
    wavefit_id own = wavefit_builder_load(b, p, at, 1);
    wavefit_builder_store(b, s, corner, 2, wavefit_builder_atomic_cas(b, y, corner, 2, own, at[1]));
    wavefit_builder_barrier(b);
    wavefit_id row = wavefit_builder_view(b, y, (wavefit_id[]){at[0], number(1)}, (wavefit_id[]){0, number(5)}, 2);
    wavefit_builder_store(b, row, at, 1, own);
    s = wavefit_builder_view(b, s, (wavefit_id[]){0}, (wavefit_id[]){0}, 1);
    f = wavefit_builder_fragment_load(b, s, corner, 2, sides[0], sides[1]);
    wavefit_builder_call(b, marked, &f, 1, &f, 1);
    wavefit_builder_fragment_store(b, y, corner, 2, wavefit_builder_mul(b, f, wavefit_builder_wave_size(b)));
    wavefit_builder_end(b);
    wavefit_builder_end_function(b);
    wavefit_module_free(finish_as(
        "fn marked(f: fragment[i64; 16, 16]) -> fragment[i64; 16, 16] { return fragment_map(f, |r, c, x| clamp(x, r, c)); }\n"
        "kernel k(y: mut [i64; 16, 16]) { parallel for (i, j) in (0..2, 0..64) block(64) grid(3) {\n"
        "  shared s: [i64; 16, 16]; var p: [i64; 16]; let own = p[i]; s[0, 0] = atomic_cas(y[0, 0], own, j); barrier();\n"
        "  let row = y[i, 1..5]; row[i] = own; let all = s[..];\n"
        "  fragment_store(y[0, 0], marked(fragment_load(all[0, 0], 16, 16)) * wave_size()); } }"));
}

static void structs_tables_and_externals(void) {
    const char *names[] = {"at", "id"};
    wavefit_type pair = wavefit_builder_vector_type(b, WAVEFIT_I64, 2), types[] = {pair, WAVEFIT_U8};
    wavefit_type record = wavefit_builder_struct_type(b, "Record", names, types, 2);
    wavefit_id two = number(2), numbers[] = {number(4), number(5)}, zero = number(0);
    wavefit_builder_begin_function(b, "hash");
    wavefit_builder_parameter(b, "v", WAVEFIT_I64);
    wavefit_builder_end_external(b, "user_hash", 0);

    wavefit_builder_begin_kernel(b, "k");
    wavefit_id n = wavefit_builder_size(b, "n"), all = wavefit_builder_mut_array_parameter(b, "all", record, &n, 1);
    wavefit_id table = wavefit_builder_table(b, "W", WAVEFIT_I64, &two, 1, numbers, 2);
    wavefit_id spare = wavefit_builder_temporary_array(b, "spare", WAVEFIT_I64, &n, 1);
    wavefit_id whole = wavefit_builder_compose(b, record, NULL, 0);
    CHECK(wavefit_builder_type(b, whole) == record);
    whole = wavefit_builder_with_member(b, whole, zero, wavefit_builder_compose(b, pair, numbers, 2));
    wavefit_builder_store(b, all, &zero, 1, whole);
    wavefit_id bits = wavefit_builder_reinterpret(b, spare, WAVEFIT_U64);
    wavefit_id second = wavefit_builder_member(b, wavefit_builder_member(b, whole, zero), number(1));
    wavefit_builder_store(b, bits, &zero, 1, wavefit_builder_cast(b, second, WAVEFIT_U64));
    wavefit_builder_store(b, spare, &zero, 1, wavefit_builder_load(b, table, &n, 1));
    wavefit_builder_end_function(b);
    wavefit_module *module = finish_as(
        "struct Record { at: i64x2, id: u8 } extern fn hash(v: i64) = \"user_hash\";"
        "kernel k(all: mut [Record; n]) { const W: [i64; 2] = [4, 5]; temporary spare: [i64; n];"
        "all[0] = Record(i64x2(4, 5), 0); (spare as [u64])[0] = 5; spare[0] = W[n]; }");
    OK(wavefit_module_link(module, "user.bc", "BC", 2));
    wavefit_module_free(module);

    char text[100];
    size_t length;
    OK(wavefit_module_parse("short.wf", "kernel k() { print(\"a\"); }", &module));
    OK(wavefit_module_text_with_places(module, text, sizeof text, &length));
    CHECK(strstr(text, "@\"short.wf\":1:14") != NULL);
    wavefit_module_free(module);
}

static void derivatives(void) {
    const char *constants[] = {"a"};
    wavefit_module *module, *derived;
    OK(wavefit_module_parse("k.wf", "kernel k(a: f32, x: f32) -> f32 { return a * x * x; }", &module));
    OK(wavefit_module_differentiate(module, "k", WAVEFIT_REVERSE_MODE | WAVEFIT_ARRAYS_APART, constants, 1, &derived));
    char *text = text_of(derived);
    CHECK(strstr(text, "kernel k_reverse(a: f32, x: f32, x_adjoint: mut [f32], result_0_adjoint: f32)") != NULL);
    free(text);
    wavefit_module_free(derived);
    OK(wavefit_module_differentiate(module, "k", WAVEFIT_FORWARD_MODE, NULL, 0, &derived));
    text = text_of(derived);
    CHECK(strstr(text, "kernel k_forward(a: f32, x: f32, a_tangent: f32, x_tangent: f32) -> (f32, f32)") != NULL);
    free(text);
    wavefit_module_free(derived);
    CHECK(wavefit_module_differentiate(module, "k", 3, NULL, 0, &derived) != WAVEFIT_OK && derived == NULL);
    CHECK(strstr(wavefit_last_error(), "must have one mode") != NULL);
    CHECK(wavefit_module_differentiate(module, "k", WAVEFIT_FORWARD_MODE, NULL, 1, &derived) != WAVEFIT_OK);
    CHECK(strstr(wavefit_last_error(), "`constants` is NULL") != NULL);
    wavefit_module_free(module);
}

static int holds(const wavefit_array *array, int32_t first, int32_t second, int32_t third) {
    int32_t found[3];
    OK(wavefit_array_read(array, found, sizeof found));
    return found[0] == first && found[1] == second && found[2] == third;
}

static void algorithms(void) {
    const size_t three = 3;
    const int32_t values[] = {7, -2, 4};
    const uint8_t chosen[] = {0, 1, 1};
    int64_t number;
    wavefit_device *device;
    wavefit_algorithms *all;
    wavefit_array *x, *y, *bytes, *flags, *one;
    OK(wavefit_device_open("emu:gfx942", &device));
    OK(wavefit_algorithms_create(device, &all));
    OK(wavefit_array_zeros(device, WAVEFIT_I32, 1, &three, &x));
    OK(wavefit_array_zeros(device, WAVEFIT_I32, 1, &three, &y));
    OK(wavefit_array_zeros(device, WAVEFIT_U8, 1, &three, &bytes));
    OK(wavefit_array_zeros(device, WAVEFIT_I64, 0, NULL, &one));
    OK(wavefit_array_write(x, values, sizeof values));
    OK(wavefit_array_write(bytes, chosen, sizeof chosen));
    OK(wavefit_array_zeros(device, WAVEFIT_BOOL, 1, &three, &flags));
    OK(wavefit_array_write(flags, chosen, sizeof chosen));
    wavefit_array *signs;
    OK(wavefit_array_reinterpret(bytes, WAVEFIT_I8, &signs));

    OK(wavefit_algorithms_reduce(all, NULL, WAVEFIT_SUM, signs, one));
    OK(wavefit_array_read(one, &number, sizeof number));
    CHECK(number == 2);
    OK(wavefit_algorithms_scan(all, NULL, WAVEFIT_MIN, x, y));
    CHECK(holds(y, 7, -2, -2));
    OK(wavefit_algorithms_exclusive_scan(all, NULL, WAVEFIT_SUM, x, y));
    CHECK(holds(y, 0, 7, 5));
    OK(wavefit_algorithms_select(all, NULL, x, flags, y, one));
    CHECK(holds(y, -2, 4, 5));
    OK(wavefit_algorithms_sort(all, NULL, WAVEFIT_ASCENDING, x, y));
    CHECK(holds(x, -2, 4, 7) && holds(y, 4, 5, -2));
    FAILS(wavefit_algorithms_sort(all, NULL, 9, x, NULL), WAVEFIT_INVALID_CALL, "9");

    wavefit_array *arrays[] = {x, y, bytes, flags, one, signs};
    for (size_t place = 0; place < sizeof arrays / sizeof *arrays; place++) wavefit_array_free(arrays[place]);
    wavefit_algorithms_free(all);
    wavefit_device_free(device);
}

/* In a new kernel, the calls must be the first failure, which later ones keep. */
#define MISUSE(calls, status, words)                                \
    do {                                                            \
        wavefit_module *module;                                     \
        OK(wavefit_builder_begin_kernel(b, "k"));                   \
        calls;                                                      \
        CHECK(number(1) == 0);                                      \
        FAILS(wavefit_builder_end(b), status, words);               \
        FAILS(wavefit_builder_status(b), status, words);            \
        FAILS(wavefit_builder_finish(b, &module), status, words);   \
        CHECK(module == NULL && wavefit_builder_status(b) == WAVEFIT_OK); \
    } while (0)

static void misuse(void) {
    const wavefit_status CALL = WAVEFIT_INVALID_CALL, KERNEL = WAVEFIT_INVALID_KERNEL;
    wavefit_id old, ids[2] = {7, 7};
    wavefit_module *none;
    MISUSE(wavefit_builder_neg(b, 0), CALL, "`a` is 0, which is no id");
    MISUSE(wavefit_builder_neg(b, 4000000000u), CALL, "no id of this builder");
    MISUSE(wavefit_builder_get(b, number(1)), CALL, "`variable` must be a variable, not a value");
    MISUSE(wavefit_builder_integer(b, WAVEFIT_U8, 256), CALL, "256 is no value of `u8`");
    MISUSE(wavefit_builder_integer(b, WAVEFIT_BOOL, 2), CALL, "2 is no value of `bool`");
    MISUSE(wavefit_builder_float(b, WAVEFIT_I32, 1), CALL, "`i32` is no float");
    MISUSE(wavefit_builder_parameter(b, NULL, WAVEFIT_F32), CALL, "`name` is NULL");
    MISUSE(wavefit_builder_parameter(b, "a", 99), CALL, "99 is no scalar's");
    MISUSE(wavefit_builder_parameter(b, "a b", WAVEFIT_F32), KERNEL, "`a b`");
    MISUSE(wavefit_builder_return(b, NULL, 1), CALL, "`values` is NULL");
    MISUSE(wavefit_builder_length(b, number(1), 0), KERNEL, "must be an array");
    MISUSE(wavefit_builder_begin_kernel(b, "other"), CALL, "still open");
    MISUSE(wavefit_builder_begin_parallel(b, NULL, NULL, 0, NULL, 0, 0, NULL), CALL, "at least one axis");
    MISUSE(wavefit_builder_begin_parallel(b, NULL, NULL, 2, NULL, 0, 0, ids), CALL, "`starts` is NULL");
    CHECK(ids[0] == 0 && ids[1] == 0);
    MISUSE((old = wavefit_builder_size(b, "n"), wavefit_builder_begin_else(b)), KERNEL, "`else`");
    MISUSE(wavefit_builder_neg(b, old), KERNEL, "value");
    MISUSE((wavefit_builder_begin_loop(b), wavefit_builder_end_function(b)), KERNEL, "still open");
    MISUSE((wavefit_builder_at(b, wavefit_builder_source(b, "f.dsl", "x"), 9, 2, 1), wavefit_builder_sqrt(b, number(2))),
           KERNEL, "f.dsl:9:2: ");

    FAILS(wavefit_builder_barrier(b), CALL, "no kernel or function has been begun");
    FAILS(wavefit_builder_finish(b, &none), CALL, "has been begun");
    OK(wavefit_builder_begin_kernel(b, "k"));
    FAILS(wavefit_builder_finish(b, &none), CALL, "still open");
    FAILS(wavefit_builder_barrier(NULL), CALL, "`builder` is NULL");
    CHECK(wavefit_builder_lane_id(NULL) == 0);
    /* It is freed with a function under way. */
    OK(wavefit_builder_begin_kernel(b, "k"));
    CHECK(wavefit_builder_integer(b, WAVEFIT_U64, -1) != 0);
}

int main(void) {
    OK(wavefit_builder_create(&b));
    control_flow_calls_and_places();
    wavefit_builder_begin_kernel(b, "empty");
    wavefit_builder_end_function(b);
    wavefit_module_free(finish_as("kernel empty() {}"));
    blocks_atomics_and_fragments();
    structs_tables_and_externals();
    derivatives();
    algorithms();
    misuse();
    wavefit_builder_free(b);
    return 0;
}
