// A mock of NVIDIA's driver and cuBLAS in host memory, for `test_driver.py`.
// It checks how it is called, and hands each kernel back to Python to run.

#include <cuda.h>
#include <dlfcn.h>

#include <cassert>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

using Graph = std::vector<std::function<void()>>;

// Handles that do not fit 32 bits, so that one passed as an `int` shows.
static const auto STREAM = (CUstream)0x7f0011110000;
static const auto CONTEXT = (CUcontext)0x7f0022220000;
static const auto BLAS = (void *)0x7f0033330000;
static const auto OK = CUDA_SUCCESS;

static thread_local CUcontext current, pushed;
static Graph *capturing, queued;  // nothing runs until it is waited for
static CUstream blas_stream;

static CUresult enqueue(CUstream stream, std::function<void()> work) {
    assert(current == CONTEXT && stream == STREAM);
    (capturing ? *capturing : queued).push_back(work);
    return OK;
}

static CUresult at_once() {
    assert(current == CONTEXT && !capturing);
    return OK;
}

static CUresult finish() {
    for (auto &work : queued) work();
    return queued.clear(), at_once();
}

extern "C" {
void (*run_kernel)(CUfunction, unsigned blocks, unsigned threads, void **pointers);
int (*count_pointers)(CUfunction);
int replays, products, math_mode;

CUresult cuInit(unsigned) { return OK; }
CUresult cuDriverGetVersion(int *version) { return *version = 13000, OK; }
CUresult cuDeviceGet(CUdevice *device, int) { return *device = 0, OK; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice) {
    return *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0, OK;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return *context = CONTEXT, OK; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, OK; }
CUresult cuCtxPushCurrent(CUcontext context) { return pushed = current, current = context, OK; }
CUresult cuCtxPopCurrent(CUcontext *) { return current = pushed, OK; }
CUresult cuStreamCreate(CUstream *stream, unsigned) { return *stream = STREAM, at_once(); }

CUresult cuMemGetInfo(size_t *free, size_t *total) { return *free = *total = 1 << 28, at_once(); }
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    assert(size);
    return *address = (CUdeviceptr)memset(malloc(size), 255, size), at_once();
}
CUresult cuMemFree(CUdeviceptr address) { return finish(), free((void *)address), OK; }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return enqueue(stream, [=] { memcpy((void *)to, from, size); });
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return enqueue(stream, [=] { memcpy(to, (void *)from, size); });
}
CUresult cuStreamSynchronize(CUstream stream) { return assert(stream == STREAM), finish(); }

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    assert(!memcmp(image, "\177ELF", 4));
    return *module = (CUmodule)malloc(1), at_once();
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    assert(strstr(name, "ENTRY"));
    return *function = (CUfunction)module, OK;
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **arguments, void **extra) {
    assert(grid_y * grid_z * block_y * block_z == 1 && shared == 8 * threads && !extra);
    std::vector<void *> pointers;
    for (int i = 0; i < count_pointers(function); i++) pointers.push_back(*(void **)arguments[i]);
    return enqueue(stream, [=]() mutable { run_kernel(function, blocks, threads, &pointers[0]); });
}

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return capturing = new Graph, OK; }
CUresult cuStreamGetCaptureInfo(CUstream, CUstreamCaptureStatus *status, cuuint64_t *, CUgraph *,
                                const CUgraphNode **nodes, const CUgraphEdgeData **edges,
                                size_t *count) {
    static CUgraphNode last;  // a node is its position in the graph, from 1
    static CUgraphEdgeData edge;
    last = (CUgraphNode)capturing->size();
    return *status = CU_STREAM_CAPTURE_STATUS_ACTIVE, *nodes = &last, *edges = &edge, *count = 1, OK;
}
CUresult cuStreamUpdateCaptureDependencies(CUstream, CUgraphNode *nodes, const CUgraphEdgeData *,
                                           size_t count, unsigned) {
    for (size_t i = 0; i < count; i++) assert((size_t)nodes[i] - 1 < capturing->size());
    return OK;
}
CUresult cuStreamEndCapture(CUstream, CUgraph *graph) {
    return *graph = (CUgraph)capturing, capturing = nullptr, OK;
}
CUresult cuGraphInstantiate(CUgraphExec *ready, CUgraph graph, unsigned long long) {
    return *ready = (CUgraphExec) new Graph(*(Graph *)graph), OK;
}
CUresult cuGraphDestroy(CUgraph graph) { return delete (Graph *)graph, OK; }
CUresult cuGraphExecDestroy(CUgraphExec ready) { return delete (Graph *)ready, OK; }
CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    for (auto &work : *(Graph *)ready) enqueue(stream, work);
    return replays++, OK;
}

// cuda.h renames each function above to its latest version.
CUresult cuGetProcAddress(const char *name, void **found, int, cuuint64_t,
                          CUdriverProcAddressQueryResult *) {
    void *self = dlopen("libcuda.so.1", RTLD_NOW);
    *found = nullptr;
    for (auto suffix : {"_v3", "_v2", "WithFlags", ""})
        if (!*found) *found = dlsym(self, (std::string(name) + suffix).c_str());
    return OK;
}

int cublasCreate_v2(void **handle) { return *handle = BLAS, 0; }
int cublasSetStream_v2(void *handle, CUstream stream) { return blas_stream = stream, handle != BLAS; }
int cublasSetWorkspace_v2(void *handle, void *, size_t) { return handle != BLAS; }
int cublasSetMathMode(void *handle, int mode) { return math_mode = mode, handle != BLAS; }
int cublasSgemmStridedBatched_64(void *handle, int trans_a, int trans_b, long m, long n, long k,
                                 const float *alpha, const float *a, long lda, long stride_a,
                                 const float *b, long ldb, long stride_b, const float *beta,
                                 float *c, long ldc, long stride_c, long count) {
    assert(handle == BLAS && *alpha == 1 && *beta == 0);
    assert(lda >= (trans_a ? k : m) && ldb >= (trans_b ? n : k) && ldc >= m);
    products++;
    return enqueue(blas_stream, [=] {
        for (int cell = 0; cell < count * m * n; cell++) {
            int matrix = cell / (m * n), i = cell % m, j = cell / m % n;
            float total = 0;
            for (int l = 0; l < k; l++)
                total += a[matrix * stride_a + (trans_a ? l + i * lda : i + l * lda)] *
                         b[matrix * stride_b + (trans_b ? j + l * ldb : l + j * ldb)];
            c[matrix * stride_c + i + j * ldc] = total;
        }
    });
}
}
