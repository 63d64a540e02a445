/* Uses Wavefit in a process that has another LLVM in its global scope, as ROCm's comgr can bring.
 *
 *   other_llvm before|after WAVEFIT_LIBRARY LLVM_LIBRARY
 *
 * It links neither library, so the first argument alone says when the other LLVM is loaded. Then each compiles for an
 * AMD GPU, twice and in turn.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wavefit.h>

static void *wavefit, *llvm;

static void *need(void *pointer, const char *what) {
    if (pointer) return pointer;
    fprintf(stderr, "other_llvm: %s: %s\n", what, dlerror());
    exit(1);
}

#define WAVEFIT(name) ((__typeof__(&wavefit_##name))need(dlsym(wavefit, "wavefit_" #name), #name))
#define LLVM(result, name, ...) ((result(*)(__VA_ARGS__))need(dlsym(llvm, "LLVM" #name), #name))

/* gfx1201 is newer than the other LLVM, so only Wavefit's own can compile this and disassemble it. */
static int wavefit_works(void) {
    const char *text = "kernel root(x: mut [f32; 1]) -> f32 { x[0] = exp2(x[0] + 3); return x[0]; }";
    size_t one = 1;
    wavefit_device *device;
    wavefit_module *module;
    wavefit_options *options;
    wavefit_kernel *kernel;
    wavefit_array *x;
    wavefit_value argument = {WAVEFIT_ARRAY, {0}}, result;
    int failed = WAVEFIT(device_open)("emu:gfx1201", &device) || WAVEFIT(module_parse)("root.wf", text, &module)
        || WAVEFIT(options_create)(&options) || WAVEFIT(options_set)(options, "cache", 0)
        || WAVEFIT(module_kernel)(module, device, "root", options, &kernel)
        || WAVEFIT(array_zeros)(device, WAVEFIT_F32, 1, &one, &x)
        || (argument.as.array = x, WAVEFIT(kernel_launch)(kernel, NULL, &argument, 1, &result, 1));
    if (failed) fprintf(stderr, "other_llvm: %s\n", WAVEFIT(last_error)());
    return !failed && result.as.f32 == 8;
}

static int llvm_works(void) {
    const char *triple = "amdgcn-amd-amdhsa";
    const char *text = "define amdgpu_kernel void @k(i32 addrspace(1)* %p) { store i32 1, i32 addrspace(1)* %p ret void }";
    void *target, *module, *assembly;
    char *message;
    LLVM(void, InitializeAMDGPUTargetInfo, void)();
    LLVM(void, InitializeAMDGPUTarget, void)();
    LLVM(void, InitializeAMDGPUTargetMC, void)();
    LLVM(void, InitializeAMDGPUAsmPrinter, void)();
    void *context = LLVM(void *, ContextCreate, void)();
    void *buffer = LLVM(void *, CreateMemoryBufferWithMemoryRangeCopy, const char *, size_t, const char *)(text, strlen(text), "k");
    if (LLVM(int, ParseIRInContext, void *, void *, void **, char **)(context, buffer, &module, &message)
        || LLVM(int, GetTargetFromTriple, const char *, void **, char **)(triple, &target, &message)) {
        fprintf(stderr, "other_llvm: %s\n", message);
        return 0;
    }
    void *machine = LLVM(void *, CreateTargetMachine, void *, const char *, const char *, const char *, int, int, int)(
        target, triple, "gfx906", "", 2, 0, 0);
    return !LLVM(int, TargetMachineEmitToMemoryBuffer, void *, void *, int, char **, void **)(machine, module, 0, &message, &assembly)
        && strstr(LLVM(const char *, GetBufferStart, void *)(assembly), "global_store_dword") != NULL;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    int is_before = strcmp(arguments[1], "before") == 0, works = 1;
    if (is_before) {
        llvm = need(dlopen(arguments[3], RTLD_NOW | RTLD_GLOBAL), arguments[3]);
        works = llvm_works();
    }
    wavefit = need(dlopen(arguments[2], RTLD_NOW | RTLD_GLOBAL), arguments[2]);
    works = works && wavefit_works();
    if (!is_before) llvm = need(dlopen(arguments[3], RTLD_NOW | RTLD_GLOBAL), arguments[3]);
    works = works && llvm_works() && wavefit_works() && llvm_works();
    if (dlsym(llvm, "LLVMContextCreate") == dlsym(wavefit, "LLVMContextCreate")) {
        fprintf(stderr, "other_llvm: %s is Wavefit's own LLVM\n", arguments[3]);
        return 1;
    }
    /* Wavefit's threads are still there, so this must leave its code in place. */
    dlclose(wavefit);
    return !works;
}
