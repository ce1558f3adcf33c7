// The calls that are intercepted: INTERCEPT(name, parameters, arguments, handler), where the handler may use `call`.
// CMake reads the names from here. A name with _ptds or _ptsz is what nvcc's per-thread default stream calls.
INTERCEPT(cudaMalloc, (void** memory, size_t bytes), (memory, bytes), allocate(call, memory, bytes))
INTERCEPT(cudaMallocPitch, (void** memory, size_t* pitch, size_t width, size_t height), (memory, pitch, width, height),
          allocate_pitched(call, memory, pitch, width, height))
INTERCEPT(cudaMallocHost, (void** memory, size_t bytes), (memory, bytes), allocate_pinned(call, memory, bytes, 0))
INTERCEPT(cudaHostAlloc, (void** memory, size_t bytes, unsigned flags), (memory, bytes, flags),
          allocate_pinned(call, memory, bytes, flags))

INTERCEPT(cudaFree, (void* memory), (memory), release(call, twinmem::Side::Device, memory))
INTERCEPT(cudaFreeHost, (void* memory), (memory), release(call, twinmem::Side::Host, memory))
INTERCEPT(cudaFreeAsync, (void* memory, cudaStream_t stream), (memory, stream),
          release_on(call, memory, stream != nullptr ? stream : cudaStreamLegacy))
INTERCEPT(cudaFreeAsync_ptsz, (void* memory, cudaStream_t stream), (memory, stream),
          release_on(call, memory, stream != nullptr ? stream : cudaStreamPerThread))

INTERCEPT(cudaMemGetInfo, (size_t* free_bytes, size_t* total_bytes), (free_bytes, total_bytes), count_free(call, free_bytes))
INTERCEPT(cudaIpcGetMemHandle, (cudaIpcMemHandle_t* handle, void* memory), (handle, memory), share(call, memory))
INTERCEPT(cudaDeviceReset, (), (), reset_device(call))

INTERCEPT(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), (to, from, bytes, kind),
          copy(call, to, from, bytes, kind, cudaStreamLegacy))
INTERCEPT(cudaMemcpy_ptds, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), (to, from, bytes, kind),
          copy(call, to, from, bytes, kind, cudaStreamPerThread))
INTERCEPT(cudaMemcpyAsync, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
          (to, from, bytes, kind, stream), copy(call, to, from, bytes, kind, stream))
INTERCEPT(cudaMemcpyAsync_ptsz, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
          (to, from, bytes, kind, stream), copy(call, to, from, bytes, kind, stream != nullptr ? stream : cudaStreamPerThread))

INTERCEPT(cudaStreamBeginCapture, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode), begin_capture(call))
INTERCEPT(cudaStreamBeginCapture_ptsz, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode), begin_capture(call))
INTERCEPT(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph), (stream, graph), end_capture(call))
INTERCEPT(cudaStreamEndCapture_ptsz, (cudaStream_t stream, cudaGraph_t* graph), (stream, graph), end_capture(call))
INTERCEPT(cudaStreamBeginCaptureToGraph,
          (cudaStream_t stream, cudaGraph_t graph, CUgraphNode_st* const* nodes, const cudaGraphEdgeData_st* edges, size_t count,
           cudaStreamCaptureMode mode),
          (stream, graph, nodes, edges, count, mode), begin_capture(call))
INTERCEPT(cudaStreamBeginCaptureToGraph_ptsz,
          (cudaStream_t stream, cudaGraph_t graph, CUgraphNode_st* const* nodes, const cudaGraphEdgeData_st* edges, size_t count,
           cudaStreamCaptureMode mode),
          (stream, graph, nodes, edges, count, mode), begin_capture(call))

INTERCEPT(cudaMallocManaged, (void** memory, size_t bytes, unsigned flags), (memory, bytes, flags), allocate_elsewhere(call))
INTERCEPT(cudaMallocAsync, (void** memory, size_t bytes, cudaStream_t stream), (memory, bytes, stream), allocate_elsewhere(call))
INTERCEPT(cudaMallocAsync_ptsz, (void** memory, size_t bytes, cudaStream_t stream), (memory, bytes, stream),
          allocate_elsewhere(call))
INTERCEPT(cudaMallocFromPoolAsync, (void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
          (memory, bytes, pool, stream), allocate_elsewhere(call))
INTERCEPT(cudaMallocFromPoolAsync_ptsz, (void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
          (memory, bytes, pool, stream), allocate_elsewhere(call))
INTERCEPT(cudaMalloc3D, (cudaPitchedPtr* memory, cudaExtent extent), (memory, extent), allocate_elsewhere(call))
INTERCEPT(cudaMallocArray, (cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height, unsigned flags),
          (array, format, width, height, flags), allocate_elsewhere(call))
INTERCEPT(cudaMalloc3DArray, (cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags),
          (array, format, extent, flags), allocate_elsewhere(call))
INTERCEPT(cudaHostRegister, (void* memory, size_t bytes, unsigned flags), (memory, bytes, flags), allocate_elsewhere(call))
