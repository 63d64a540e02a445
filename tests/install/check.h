/* Checks that end the program, and say where. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wavefit.h>

static inline void check(int holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: failed: %s\n  the last error: %s\n", file, line, text, wavefit_last_error());
    exit(1);
}

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == WAVEFIT_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(wavefit_last_error(), words) != NULL)
