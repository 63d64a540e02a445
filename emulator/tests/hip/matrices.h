// Operands for the matrix builtins. Each becomes whatever vector the builtin takes in its place.
#pragma once
#include "device.h"

// The calling lane's part of a matrix that the host has laid out.
struct Loaded {
    const void *lanes;
    template <class T> DEVICE operator T() const { return static_cast<const T *>(lanes)[thread_x()]; }
};

struct Twos {
    template <class T> DEVICE operator T() const { return T{} + 2; }
};

// The bits of an earlier result, repeated if more are needed.
template <class Result> struct Reused {
    Result result;
    template <class T> DEVICE operator T() const {
        Result twice[] = {result, result, result, result};
        T value;
        __builtin_memcpy(&value, twice, sizeof(T));
        return value;
    }
};

template <class T> DEVICE void store(void *lanes, T value) { static_cast<T *>(lanes)[thread_x()] = value; }
