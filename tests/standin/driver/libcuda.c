/* A libcuda.so.1 that hands every call to Python. cuda.h checks each signature. */
#include <cuda.h>
#include <string.h>

typedef unsigned long long word;

CUresult (*standin_forward)(const char *name, const word *arguments, int count);

/* With this as `standin_forward`, the driver does nothing, and what is left is the caller's own time. */
CUresult standin_ignore(const char *name, const word *arguments, int count) { return CUDA_SUCCESS; }

static struct entry { const char *name; void *function; } entries[128];
static int entry_count;

/* cuda.h renames some functions to their latest version, while #name keeps the plain name. */
#define ENTRY(name, parameters, ...)                                              \
    CUresult name parameters {                                                    \
        word arguments[] = {__VA_ARGS__};                                         \
        if (!standin_forward) return CUDA_ERROR_DEINITIALIZED;                    \
        return standin_forward(#name, arguments, sizeof arguments / sizeof(word)); \
    }                                                                             \
    __attribute__((constructor)) static void list_##name(void) {                  \
        entries[entry_count++] = (struct entry){#name, name};                     \
    }

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    /* CUDA 13 gave these two a second form, with another signature, that is not provided. */
    int other_form = version >= 13000 && (!strcmp(name, "cuCtxGetDevice") || !strcmp(name, "cuCtxSynchronize"));
    /* Older bindings look this function up like any other. */
    *function = strcmp(name, "cuGetProcAddress") ? NULL : (void *)cuGetProcAddress;
    for (int k = 0; k < entry_count && !other_form; k++)
        if (!strcmp(name, entries[k].name)) *function = entries[k].function;
    if (status) *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

ENTRY(cuInit, (unsigned a), a)
ENTRY(cuDriverGetVersion, (int *a), (word)a)
ENTRY(cuGetErrorName, (CUresult a, const char **b), a, (word)b)
ENTRY(cuGetErrorString, (CUresult a, const char **b), a, (word)b)
ENTRY(cuDeviceGetCount, (int *a), (word)a)
ENTRY(cuDeviceGet, (CUdevice *a, int b), (word)a, b)
ENTRY(cuDeviceGetName, (char *a, int b, CUdevice c), (word)a, b, c)
ENTRY(cuDeviceGetAttribute, (int *a, CUdevice_attribute b, CUdevice c), (word)a, b, c)
ENTRY(cuDeviceTotalMem, (size_t *a, CUdevice b), (word)a, b)
ENTRY(cuDeviceCanAccessPeer, (int *a, CUdevice b, CUdevice c), (word)a, b, c)
ENTRY(cuDevicePrimaryCtxRetain, (CUcontext *a, CUdevice b), (word)a, b)
ENTRY(cuDevicePrimaryCtxRelease, (CUdevice a), a)
ENTRY(cuCtxPushCurrent, (CUcontext a), (word)a)
ENTRY(cuCtxPopCurrent, (CUcontext *a), (word)a)
ENTRY(cuCtxSetCurrent, (CUcontext a), (word)a)
ENTRY(cuCtxGetCurrent, (CUcontext *a), (word)a)
ENTRY(cuCtxGetDevice, (CUdevice *a), (word)a)
ENTRY(cuCtxSynchronize, (void), 0)
ENTRY(cuCtxEnablePeerAccess, (CUcontext a, unsigned b), (word)a, b)
ENTRY(cuStreamCreate, (CUstream *a, unsigned b), (word)a, b)
ENTRY(cuStreamDestroy, (CUstream a), (word)a)
ENTRY(cuStreamGetCtx, (CUstream a, CUcontext *b), (word)a, (word)b)
ENTRY(cuStreamSynchronize, (CUstream a), (word)a)
ENTRY(cuStreamQuery, (CUstream a), (word)a)
ENTRY(cuStreamWaitEvent, (CUstream a, CUevent b, unsigned c), (word)a, (word)b, c)
ENTRY(cuEventCreate, (CUevent *a, unsigned b), (word)a, b)
ENTRY(cuEventDestroy, (CUevent a), (word)a)
ENTRY(cuEventRecord, (CUevent a, CUstream b), (word)a, (word)b)
ENTRY(cuEventSynchronize, (CUevent a), (word)a)
ENTRY(cuEventElapsedTime, (float *a, CUevent b, CUevent c), (word)a, (word)b, (word)c)
ENTRY(cuEventQuery, (CUevent a), (word)a)
ENTRY(cuModuleLoadData, (CUmodule *a, const void *b), (word)a, (word)b)
ENTRY(cuModuleLoadDataEx,
      (CUmodule *a, const void *b, unsigned c, CUjit_option *d, void **e),
      (word)a, (word)b, c, (word)d, (word)e)
ENTRY(cuModuleUnload, (CUmodule a), (word)a)
ENTRY(cuModuleGetFunction, (CUfunction *a, CUmodule b, const char *c), (word)a, (word)b, (word)c)
ENTRY(cuFuncGetAttribute, (int *a, CUfunction_attribute b, CUfunction c), (word)a, b, (word)c)
ENTRY(cuFuncSetAttribute, (CUfunction a, CUfunction_attribute b, int c), (word)a, b, c)
ENTRY(cuLaunchKernel,
      (CUfunction a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f, unsigned g, unsigned h,
       CUstream i, void **j, void **k),
      (word)a, b, c, d, e, f, g, h, (word)i, (word)j, (word)k)
ENTRY(cuMemGetInfo, (size_t *a, size_t *b), (word)a, (word)b)
ENTRY(cuMemAlloc, (CUdeviceptr *a, size_t b), (word)a, b)
ENTRY(cuMemFree, (CUdeviceptr a), a)
ENTRY(cuMemAllocAsync, (CUdeviceptr *a, size_t b, CUstream c), (word)a, b, (word)c)
ENTRY(cuMemFreeAsync, (CUdeviceptr a, CUstream b), a, (word)b)
ENTRY(cuDeviceGetDefaultMemPool, (CUmemoryPool *a, CUdevice b), (word)a, b)
ENTRY(cuMemPoolGetAttribute, (CUmemoryPool a, CUmemPool_attribute b, void *c), (word)a, b, (word)c)
ENTRY(cuMemPoolSetAttribute, (CUmemoryPool a, CUmemPool_attribute b, void *c), (word)a, b, (word)c)
ENTRY(cuMemPoolTrimTo, (CUmemoryPool a, size_t b), (word)a, b)
ENTRY(cuPointerGetAttribute, (void *a, CUpointer_attribute b, CUdeviceptr c), (word)a, b, c)
ENTRY(cuMemcpyHtoD, (CUdeviceptr a, const void *b, size_t c), a, (word)b, c)
ENTRY(cuMemcpyDtoH, (void *a, CUdeviceptr b, size_t c), (word)a, b, c)
ENTRY(cuMemcpyDtoD, (CUdeviceptr a, CUdeviceptr b, size_t c), a, b, c)
ENTRY(cuMemcpyPeer,
      (CUdeviceptr a, CUcontext b, CUdeviceptr c, CUcontext d, size_t e),
      a, (word)b, c, (word)d, e)
ENTRY(cuMemcpy2D, (const CUDA_MEMCPY2D *a), (word)a)
ENTRY(cuMemsetD8, (CUdeviceptr a, unsigned char b, size_t c), a, b, c)
ENTRY(cuMemsetD16, (CUdeviceptr a, unsigned short b, size_t c), a, b, c)
ENTRY(cuMemsetD32, (CUdeviceptr a, unsigned b, size_t c), a, b, c)
ENTRY(cuMemcpyHtoDAsync, (CUdeviceptr a, const void *b, size_t c, CUstream d), a, (word)b, c, (word)d)
ENTRY(cuMemcpyDtoHAsync, (void *a, CUdeviceptr b, size_t c, CUstream d), (word)a, b, c, (word)d)
ENTRY(cuMemcpyDtoDAsync, (CUdeviceptr a, CUdeviceptr b, size_t c, CUstream d), a, b, c, (word)d)
ENTRY(cuMemcpyPeerAsync,
      (CUdeviceptr a, CUcontext b, CUdeviceptr c, CUcontext d, size_t e, CUstream f),
      a, (word)b, c, (word)d, e, (word)f)
ENTRY(cuMemcpy2DAsync, (const CUDA_MEMCPY2D *a, CUstream b), (word)a, (word)b)
ENTRY(cuMemsetD8Async, (CUdeviceptr a, unsigned char b, size_t c, CUstream d), a, b, c, (word)d)
ENTRY(cuMemsetD16Async, (CUdeviceptr a, unsigned short b, size_t c, CUstream d), a, b, c, (word)d)
ENTRY(cuMemsetD32Async, (CUdeviceptr a, unsigned b, size_t c, CUstream d), a, b, c, (word)d)
