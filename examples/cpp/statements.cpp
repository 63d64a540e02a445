// Lowers a statement tree, of the kind that Taichi and Quadrants have, through Wavefit's builder, and runs it.
//
//   c++ -std=c++17 statements.cpp $(pkg-config --cflags --libs wavefit) -o statements && ./statements
#include <wavefit.h>

#include <cstdio>
#include <deque>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

// ---- The DSL's own IR. A statement is also the value that it gives. ----

struct Stmt;
using Ref = const Stmt *;
using Block = std::vector<Ref>;

enum class Binary { Add, Mul, Greater };

struct Const { wavefit_type type; double number; };
struct Argument { const char *name; wavefit_type type; size_t rank; bool is_written; };
struct Shape { Ref array; size_t axis; };
struct LoopIndex {};
struct BinaryOp { Binary op; Ref left, right; };
struct Sqrt { Ref operand; };
struct Alloca { wavefit_type type; };
struct ElementPtr { Ref array; std::vector<Ref> indices; };
struct Load { Ref pointer; };
struct Store { Ref pointer, value; };
struct AtomicAdd { Ref pointer, value; };
struct If { Ref condition; Block then; };
struct RangeFor { Ref index, begin, end; Block body; bool is_offloaded; };

struct Place { uint32_t line, column, length; };

struct Stmt {
    std::variant<Const, Argument, Shape, LoopIndex, BinaryOp, Sqrt, Alloca, ElementPtr, Load, Store, AtomicAdd, If, RangeFor> kind;
    Place place;
};

// ---- The lowering ----

template <typename T> using Owned = std::unique_ptr<T, void (*)(T *)>;

static void check(wavefit_status status) {
    if (status != WAVEFIT_OK) throw std::runtime_error(wavefit_last_error());
}

class Lowering {
  public:
    static Owned<wavefit_module> kernel(const char *name, const Block &body, const char *file, const char *text) {
        wavefit_builder *builder;
        check(wavefit_builder_create(&builder));
        Owned<wavefit_builder> owner(builder, wavefit_builder_free);
        wavefit_builder_begin_kernel(builder, name);
        Lowering(builder, wavefit_builder_source(builder, file, text)).block(body);
        wavefit_builder_end_function(builder);
        // The builder has kept its first failure, so this is the one call to check.
        wavefit_module *module;
        check(wavefit_builder_finish(builder, &module));
        return {module, wavefit_module_free};
    }

  private:
    // Wavefit has no pointers. One to an element stays an array and its indices until it is used.
    struct Element { wavefit_id array; std::vector<wavefit_id> indices; };

    wavefit_builder *b;
    wavefit_id source;
    std::unordered_map<Ref, wavefit_id> ids;

    Lowering(wavefit_builder *builder, wavefit_id file) : b(builder), source(file) {}

    void block(const Block &statements) {
        for (Ref statement : statements) {
            wavefit_builder_at(b, source, statement->place.line, statement->place.column, statement->place.length);
            ids[statement] = std::visit([this](const auto &kind) { return lower(kind); }, statement->kind);
        }
    }

    static bool is_local(Ref pointer) { return std::holds_alternative<Alloca>(pointer->kind); }

    Element element(Ref pointer) {
        const auto &own = std::get<ElementPtr>(pointer->kind);
        Element found{ids[own.array], {}};
        for (Ref index : own.indices) found.indices.push_back(ids[index]);
        return found;
    }

    wavefit_id lower(const Const &own) {
        if (own.type == WAVEFIT_F32) return wavefit_builder_float(b, own.type, own.number);
        return wavefit_builder_integer(b, own.type, static_cast<int64_t>(own.number));
    }

    wavefit_id lower(const Argument &own) {
        if (own.rank == 0) return wavefit_builder_parameter(b, own.name, own.type);
        std::vector<wavefit_id> dims;
        for (size_t axis = 0; axis < own.rank; axis++) {
            dims.push_back(wavefit_builder_size(b, (own.name + ("_" + std::to_string(axis))).c_str()));
        }
        auto declare = own.is_written ? wavefit_builder_mut_array_parameter : wavefit_builder_array_parameter;
        return declare(b, own.name, own.type, dims.data(), dims.size());
    }

    wavefit_id lower(const BinaryOp &own) {
        static const std::unordered_map<Binary, decltype(&wavefit_builder_add)> operations = {
            {Binary::Add, wavefit_builder_add}, {Binary::Mul, wavefit_builder_mul}, {Binary::Greater, wavefit_builder_gt}};
        return operations.at(own.op)(b, ids[own.left], ids[own.right]);
    }

    wavefit_id lower(const Shape &own) { return wavefit_builder_length(b, ids[own.array], own.axis); }
    wavefit_id lower(const Sqrt &own) { return wavefit_builder_sqrt(b, ids[own.operand]); }
    wavefit_id lower(const Alloca &own) { return wavefit_builder_variable(b, "local", lower(Const{own.type, 0})); }
    wavefit_id lower(const LoopIndex &) { return 0; }
    wavefit_id lower(const ElementPtr &) { return 0; }

    wavefit_id lower(const Load &own) {
        if (is_local(own.pointer)) return wavefit_builder_get(b, ids[own.pointer]);
        auto [array, indices] = element(own.pointer);
        return wavefit_builder_load(b, array, indices.data(), indices.size());
    }

    wavefit_id lower(const Store &own) {
        if (is_local(own.pointer)) {
            wavefit_builder_set(b, ids[own.pointer], ids[own.value]);
        } else {
            auto [array, indices] = element(own.pointer);
            wavefit_builder_store(b, array, indices.data(), indices.size(), ids[own.value]);
        }
        return 0;
    }

    wavefit_id lower(const AtomicAdd &own) {
        if (is_local(own.pointer)) {
            wavefit_id old = lower(Load{own.pointer});
            wavefit_builder_set(b, ids[own.pointer], wavefit_builder_add(b, old, ids[own.value]));
            return old;
        }
        auto [array, indices] = element(own.pointer);
        return wavefit_builder_atomic_add(b, array, indices.data(), indices.size(), ids[own.value]);
    }

    wavefit_id lower(const If &own) {
        wavefit_builder_begin_if(b, ids[own.condition]);
        block(own.then);
        wavefit_builder_end(b);
        return 0;
    }

    wavefit_id lower(const RangeFor &own) {
        if (own.is_offloaded) {
            wavefit_builder_begin_parallel(b, &ids[own.begin], &ids[own.end], 1, nullptr, 0, 0, &ids[own.index]);
        } else {
            ids[own.index] = wavefit_builder_begin_for(b, ids[own.begin], ids[own.end]);
        }
        block(own.body);
        wavefit_builder_end(b);
        return 0;
    }
};

// ---- A user's kernel, and the tree that the DSL's front end would make of it ----

static const char SOURCE[] = R"(@kernel
def lengths(limit, x, out, count):
    for i in range(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            v = x[i, j]
            total += (
                v * v
            )
        out[i] = sqrt(total)
        if out[i] > limit:
            count[0] += 1
)";

// With `has_mistake`, it multiplies by the index without a cast, as a front end that lacked one would.
static Block parse(std::deque<Stmt> &arena, bool has_mistake) {
    auto make = [&](Place place, decltype(Stmt::kind) kind) { return &arena.emplace_back(Stmt{std::move(kind), place}); };
    const Place head{2, 5, 7}, outer{3, 5, 28}, inner{5, 9, 28}, read{6, 17, 7}, write{10, 9, 20}, test{11, 12, 14};
    Ref limit = make(head, Argument{"limit", WAVEFIT_F32, 0, false}), x = make(head, Argument{"x", WAVEFIT_F32, 2, false});
    Ref out = make(head, Argument{"out", WAVEFIT_F32, 1, true}), count = make(head, Argument{"count", WAVEFIT_I64, 1, true});
    Ref zero = make(outer, Const{WAVEFIT_I64, 0}), one = make(outer, Const{WAVEFIT_I64, 1});
    Ref rows = make(outer, Shape{x, 0}), columns = make(inner, Shape{x, 1});
    Ref i = make(outer, LoopIndex{}), j = make(inner, LoopIndex{}), total = make({4, 9, 5}, Alloca{WAVEFIT_F32});

    Ref v = make(read, Load{make(read, ElementPtr{x, {i, j}})});
    Ref square = make({8, 17, 5}, BinaryOp{Binary::Mul, v, has_mistake ? j : v});
    Ref add_up = make(inner, RangeFor{j, zero, columns, {v, square, make({7, 13, 5}, AtomicAdd{total, square})}, false});
    Ref sum = make(write, Load{total}), length = make(write, Sqrt{sum});
    Ref store = make(write, Store{make(write, ElementPtr{out, {i}}), length});
    Ref is_long = make(test, BinaryOp{Binary::Greater, length, limit});
    Ref counts = make(test, If{is_long, {make({12, 13, 13}, AtomicAdd{make(test, ElementPtr{count, {zero}}), one})}});
    Ref loop = make(outer, RangeFor{i, zero, rows, {total, add_up, sum, length, store, is_long, counts}, true});
    return {limit, x, out, count, zero, one, rows, columns, loop};
}

static Owned<wavefit_array> zeros(const wavefit_device *device, wavefit_type type, std::vector<size_t> shape) {
    wavefit_array *array;
    check(wavefit_array_zeros(device, type, shape.size(), shape.data(), &array));
    return {array, wavefit_array_free};
}

static void run(const wavefit_module *module) {
    wavefit_device *device;
    check(wavefit_device_open("auto", &device));
    Owned<wavefit_device> device_owner(device, wavefit_device_free);
    wavefit_kernel *kernel;
    check(wavefit_module_kernel(module, device, "lengths", nullptr, &kernel));
    Owned<wavefit_kernel> kernel_owner(kernel, wavefit_kernel_free);

    float rows[3][2] = {{3, 4}, {5, 12}, {7, 24}}, lengths[3];
    int64_t count;
    Owned<wavefit_array> arrays[] = {zeros(device, WAVEFIT_F32, {3, 2}), zeros(device, WAVEFIT_F32, {3}), zeros(device, WAVEFIT_I64, {1})};
    check(wavefit_array_write(arrays[0].get(), rows, sizeof rows));
    wavefit_value arguments[4] = {{WAVEFIT_F32, {}}, {WAVEFIT_ARRAY, {}}, {WAVEFIT_ARRAY, {}}, {WAVEFIT_ARRAY, {}}};
    arguments[0].as.f32 = 10;
    for (size_t place = 0; place < 3; place++) arguments[1 + place].as.array = arrays[place].get();
    check(wavefit_kernel_launch(kernel, nullptr, arguments, 4, nullptr, 0));
    check(wavefit_array_read(arrays[1].get(), lengths, sizeof lengths));
    check(wavefit_array_read(arrays[2].get(), &count, sizeof count));
    std::printf("%s: the rows' lengths are %g %g %g, and %d are above 10\n", wavefit_device_id(device), lengths[0], lengths[1],
                lengths[2], static_cast<int>(count));
}

int main() {
    std::deque<Stmt> arena;
    for (bool has_mistake : {false, true}) {
        try {
            run(Lowering::kernel("lengths", parse(arena, has_mistake), "model.py", SOURCE).get());
        } catch (const std::runtime_error &error) {
            std::puts(error.what());
            if (!has_mistake) return 1;
        }
    }
}
