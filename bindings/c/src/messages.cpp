// Messages, and the calls that take only a communicator.
#include "mpi_objects.hpp"

using namespace twinmem;          // NOLINT(google-build-using-namespace)
using namespace twinmem::detail;  // NOLINT(google-build-using-namespace)

namespace {

template <class Post>
twinmem_status post(twinmem_request* request, const Post& posted) {
  return for_c([&] {
    twinmem_request& result = required(request, "request");
    auto object = std::make_unique<twinmem_request_object>();
    object->made = posted();
    result = object.release();
  });
}

void deliver(const MPI_Status& from, MPI_Status* status) {
  if (status != nullptr && status != MPI_STATUS_IGNORE) *status = from;
}

}  // namespace

twinmem_status twinmem_select_device(MPI_Comm comm, int* device) {
  return for_c([&] {
    const int selected = mpi::select_device(comm);
    if (device != nullptr) *device = selected;
  });
}

twinmem_status twinmem_ranks_report(MPI_Comm comm, twinmem_format format, const char** text) {
  return for_c([&] { required(text, "text") = report_for_c(mpi::report(comm), format); });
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
  return for_c([&] {
    if (const auto object = taken(request, "request")) deliver(object->made.wait(), status);
  });
}

twinmem_status twinmem_request_test(twinmem_request* request, int* done, MPI_Status* status) {
  return for_c([&] {
    required(done, "done") = 1;
    auto object = taken(request, "request");
    if (!object) return;
    if (const std::optional<MPI_Status> finished = object->made.test()) return deliver(*finished, status);
    *done = 0;
    *request = object.release();
  });
}
