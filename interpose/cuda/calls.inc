// Lists the intercepted calls, as INTERCEPT(name, parameters, arguments, handler). The handler expression may use `call`,
// the `InterceptedCall`. CMake also reads the names from this file. Programs that are compiled with nvcc's per-thread
// default stream call the names that end in _ptds or _ptsz.
INTERCEPT(cudaMalloc, (void** memory, size_t bytes), (memory, bytes), handle_malloc(call, memory, bytes))
INTERCEPT(cudaMallocPitch, (void** memory, size_t* pitch, size_t width, size_t height), (memory, pitch, width, height),
          handle_malloc_pitch(call, memory, pitch, width, height))
INTERCEPT(cudaMallocHost, (void** memory, size_t bytes), (memory, bytes), handle_host_alloc(call, memory, bytes, 0))
INTERCEPT(cudaHostAlloc, (void** memory, size_t bytes, unsigned flags), (memory, bytes, flags),
          handle_host_alloc(call, memory, bytes, flags))

INTERCEPT(cudaFree, (void* memory), (memory), handle_free(call, twinmem::Side::Device, memory))
INTERCEPT(cudaFreeHost, (void* memory), (memory), handle_free(call, twinmem::Side::Host, memory))
INTERCEPT(cudaFreeAsync, (void* memory, cudaStream_t stream), (memory, stream),
          handle_free_async(call, memory, stream != nullptr ? stream : cudaStreamLegacy))
INTERCEPT(cudaFreeAsync_ptsz, (void* memory, cudaStream_t stream), (memory, stream),
          handle_free_async(call, memory, stream != nullptr ? stream : cudaStreamPerThread))

INTERCEPT(cudaMemGetInfo, (size_t* free_bytes, size_t* total_bytes), (free_bytes, total_bytes), handle_mem_get_info(call, free_bytes))
INTERCEPT(cudaIpcGetMemHandle, (cudaIpcMemHandle_t* handle, void* memory), (handle, memory), handle_ipc_get_mem_handle(call, memory))
INTERCEPT(cudaDeviceReset, (), (), handle_device_reset(call))

INTERCEPT(cudaMemcpy, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), (to, from, bytes, kind),
          handle_memcpy(call, to, from, bytes, kind, cudaStreamLegacy))
INTERCEPT(cudaMemcpy_ptds, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), (to, from, bytes, kind),
          handle_memcpy(call, to, from, bytes, kind, cudaStreamPerThread))
INTERCEPT(cudaMemcpyAsync, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
          (to, from, bytes, kind, stream), handle_memcpy(call, to, from, bytes, kind, stream))
INTERCEPT(cudaMemcpyAsync_ptsz, (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
          (to, from, bytes, kind, stream), handle_memcpy(call, to, from, bytes, kind, stream != nullptr ? stream : cudaStreamPerThread))

INTERCEPT(cudaStreamBeginCapture, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode), handle_begin_capture(call))
INTERCEPT(cudaStreamBeginCapture_ptsz, (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode), handle_begin_capture(call))
INTERCEPT(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph), (stream, graph), handle_end_capture(call))
INTERCEPT(cudaStreamEndCapture_ptsz, (cudaStream_t stream, cudaGraph_t* graph), (stream, graph), handle_end_capture(call))
INTERCEPT(cudaStreamBeginCaptureToGraph,
          (cudaStream_t stream, cudaGraph_t graph, CUgraphNode_st* const* nodes, const cudaGraphEdgeData_st* edges, size_t count,
           cudaStreamCaptureMode mode),
          (stream, graph, nodes, edges, count, mode), handle_begin_capture(call))
INTERCEPT(cudaStreamBeginCaptureToGraph_ptsz,
          (cudaStream_t stream, cudaGraph_t graph, CUgraphNode_st* const* nodes, const cudaGraphEdgeData_st* edges, size_t count,
           cudaStreamCaptureMode mode),
          (stream, graph, nodes, edges, count, mode), handle_begin_capture(call))

INTERCEPT(cudaMallocManaged, (void** memory, size_t bytes, unsigned flags), (memory, bytes, flags), forward_allocation(call))
INTERCEPT(cudaMallocAsync, (void** memory, size_t bytes, cudaStream_t stream), (memory, bytes, stream), forward_allocation(call))
INTERCEPT(cudaMallocAsync_ptsz, (void** memory, size_t bytes, cudaStream_t stream), (memory, bytes, stream),
          forward_allocation(call))
INTERCEPT(cudaMallocFromPoolAsync, (void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
          (memory, bytes, pool, stream), forward_allocation(call))
INTERCEPT(cudaMallocFromPoolAsync_ptsz, (void** memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
          (memory, bytes, pool, stream), forward_allocation(call))
INTERCEPT(cudaMalloc3D, (cudaPitchedPtr* memory, cudaExtent extent), (memory, extent), forward_allocation(call))
INTERCEPT(cudaMallocArray, (cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height, unsigned flags),
          (array, format, width, height, flags), forward_allocation(call))
INTERCEPT(cudaMalloc3DArray, (cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags),
          (array, format, extent, flags), forward_allocation(call))
INTERCEPT(cudaHostRegister, (void* memory, size_t bytes, unsigned flags), (memory, bytes, flags), forward_allocation(call))
