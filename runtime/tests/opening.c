/* As much of HIP as opening a device needs. The build defines its VERSION, and its one GPU's NAME and TARGET. */

#include <stddef.h>
#include <string.h>

/* The layout of hipDeviceProp_t in HIP 5.2's header. */
struct properties {
    char name[256];
    size_t totalGlobalMem;
    char before[72];
    int multiProcessorCount;
    char after[56];
    char gcnArchName[256];
    char rest[140];
};

int hipInit(unsigned flags) { return flags != 0; }

int hipRuntimeGetVersion(int *version) {
    *version = VERSION;
    return 0;
}

int hipGetDeviceCount(int *count) {
    *count = 1;
    return 0;
}

#if VERSION >= 60000000
/* From HIP 6 on there is a new layout under a new name. */
int hipGetDevicePropertiesR0600(char *properties, int device) {
    size_t memory = (size_t)64 << 30;
    int multiprocessors = 42;
    memset(properties, 0xff, 1472);
    strcpy(properties, NAME);
    memcpy(properties + 288, &memory, sizeof memory);
    memcpy(properties + 388, &multiprocessors, sizeof multiprocessors);
    strcpy(properties + 1160, TARGET);
    return device != 0;
}
#else
int hipGetDeviceProperties(struct properties *properties, int device) {
    memset(properties, 0xff, sizeof *properties);
    strcpy(properties->name, NAME);
    strcpy(properties->gcnArchName, TARGET);
    properties->totalGlobalMem = (size_t)64 << 30;
    properties->multiProcessorCount = 42;
    return device != 0;
}
#endif

const char *hipGetErrorName(int status) { return status ? "hipErrorNotSupported" : "hipSuccess"; }

#define NOT_SUPPORTED(name) int name(void) { return 801; }
NOT_SUPPORTED(hipGetLastError)
NOT_SUPPORTED(hipGetDevice)
NOT_SUPPORTED(hipSetDevice)
NOT_SUPPORTED(hipDeviceSynchronize)
NOT_SUPPORTED(hipMalloc)
NOT_SUPPORTED(hipFree)
NOT_SUPPORTED(hipMemcpyHtoD)
NOT_SUPPORTED(hipMemcpyDtoH)
NOT_SUPPORTED(hipModuleLoadData)
NOT_SUPPORTED(hipModuleUnload)
NOT_SUPPORTED(hipModuleGetFunction)
NOT_SUPPORTED(hipModuleLaunchKernel)
NOT_SUPPORTED(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j)
