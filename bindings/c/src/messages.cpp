// Implements the C calls for point-to-point messages, device selection and the report over all ranks.
#include "mpi_handles.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

template <class Post>
twinmem_status post(twinmem_request* request, const Post& post_message) {
  return catch_as_status([&] {
    twinmem_request& result = not_null(request, "request");
    auto object = std::make_unique<twinmem_request_object>();
    object->request = post_message();
    result = object.release();
  });
}

void copy_status(const MPI_Status& from, MPI_Status* status) {
  if (status != nullptr && status != MPI_STATUS_IGNORE) *status = from;
}

}  // namespace

twinmem_status twinmem_select_device(MPI_Comm comm, int* device) {
  return catch_as_status([&] {
    const int selected = mpi::select_device(comm);
    if (device != nullptr) *device = selected;
  });
}

twinmem_status twinmem_ranks_report(MPI_Comm comm, twinmem_format format, const char** text) {
  return catch_as_status([&] { not_null(text, "text") = format_report(mpi::report(comm), format); });
}

twinmem_status twinmem_isend(const void* buffer, size_t count, MPI_Datatype type, int to, int tag,
                             MPI_Comm comm, twinmem_stream stream, twinmem_request* request) {
  return post(request, [&] { return mpi::isend(buffer, count, type, to, tag, comm, stream_from(stream)); });
}

twinmem_status twinmem_irecv(void* buffer, size_t count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                             twinmem_stream stream, twinmem_request* request) {
  return post(request, [&] { return mpi::irecv(buffer, count, type, from, tag, comm, stream_from(stream)); });
}

twinmem_status twinmem_request_wait(twinmem_request* request, MPI_Status* status) {
  return catch_as_status([&] {
    if (const auto object = take_ownership(request, "request")) copy_status(object->request.wait(), status);
  });
}

twinmem_status twinmem_request_test(twinmem_request* request, int* done, MPI_Status* status) {
  return catch_as_status([&] {
    not_null(done, "done") = 1;
    auto object = take_ownership(request, "request");
    if (!object) return;
    if (const std::optional<MPI_Status> finished = object->request.test())
      return copy_status(*finished, status);
    *done = 0;
    *request = object.release();
  });
}
