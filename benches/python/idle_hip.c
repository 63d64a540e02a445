// The peers' HIP library, which executes nothing, with the calls that only Wavefit makes.

#include "../peers/hip_stand_in.c"

int hipGetLastError(void) { return SUCCESS; }
int hipGetDevice(int *device) { *device = 0; return SUCCESS; }
int hipSetDevice(int device) { return device == 0 ? SUCCESS : INVALID_VALUE; }
