// Random calls of `MPI_Pack` and of MPI-IO must leave what the same calls leave in host buffers.
#include <unistd.h>

#include <array>

#include "mpi_calls/trial.hpp"

namespace twinmem::test {
namespace {

TEST(Packing, PackAndUnpackAdvanceThePosition) {
  expect_same_as_on_host(150, [](Trial& trial) {
    const unsigned signature = trial.signature();
    MPI_Datatype out = trial.type(signature);
    MPI_Datatype in = trial.type(signature);
    const int count = trial.own().between(0, 3);
    const int start = trial.own().between(0, 9);
    const int size = start + (count * size_of(out)) + trial.own().between(1, 5);
    void* const packed = trial.buffer(MPI_BYTE, size);
    int position = start;
    MPI_Pack(trial.buffer(out, count), count, out, packed, size, &position, MPI_COMM_WORLD);
    trial.record(std::exchange(position, start));
    if (size_of(in) == 0) return;  // MPICH 4.0 divides by the size.
    MPI_Unpack(packed, size, &position, trial.buffer(in, count), count, in, MPI_COMM_WORLD);
    trial.record(position);
  });
}

TEST(Packing, TheExternalFormat) {
  expect_same_as_on_host(10, [](Trial& trial) {
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Type_vector(3, 1, 2, MPI_LONG, &made);  // Open MPI packs these into fewer bytes than it says.
    MPI_Datatype column = trial.types().keep(made);
    void* const packed = trial.buffer(MPI_BYTE, 64);
    MPI_Aint position = 4;
    MPI_Pack_external("external32", trial.buffer(column, 2), 2, column, packed, 64, &position);
    trial.record(std::exchange(position, 4));
    MPI_Unpack_external("external32", packed, 64, &position, trial.buffer(column, 2), 2, column);
  });
}

/// Reads or writes in one of the fourteen ways, at the start of the file. It is a macro,
/// because the names of the functions differ only in their verb.
// NOLINTBEGIN(*-macro-usage)
#define ACCESS_FILE(verb, way, file, buffer, ...)                                       \
  do {                                                                                  \
    MPI_Request request = MPI_REQUEST_NULL;                                             \
    MPI_Status status = {};                                                             \
    MPI_File_seek(file, 0, MPI_SEEK_SET);                                               \
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);                                        \
    if ((way) < 4)                                                                      \
      std::array{MPI_File_##verb, MPI_File_##verb##_all, MPI_File_##verb##_shared,      \
                 MPI_File_##verb##_ordered}                                             \
          .at(way)(file, buffer, __VA_ARGS__, &status);                                 \
    if ((way) == 4) MPI_File_##verb##_at(file, 0, buffer, __VA_ARGS__, &status);        \
    if ((way) == 5) MPI_File_##verb##_at_all(file, 0, buffer, __VA_ARGS__, &status);    \
    if ((way) == 6) MPI_File_i##verb(file, buffer, __VA_ARGS__, &request);              \
    if ((way) == 7) MPI_File_i##verb##_all(file, buffer, __VA_ARGS__, &request);        \
    if ((way) == 8) MPI_File_i##verb##_shared(file, buffer, __VA_ARGS__, &request);     \
    if ((way) == 9) MPI_File_i##verb##_at(file, 0, buffer, __VA_ARGS__, &request);      \
    if ((way) == 10) MPI_File_i##verb##_at_all(file, 0, buffer, __VA_ARGS__, &request); \
    if ((way) == 11) MPI_File_##verb##_all_begin(file, buffer, __VA_ARGS__);            \
    if ((way) == 11) MPI_File_##verb##_all_end(file, buffer, &status);                  \
    if ((way) == 12) MPI_File_##verb##_ordered_begin(file, buffer, __VA_ARGS__);        \
    if ((way) == 12) MPI_File_##verb##_ordered_end(file, buffer, &status);              \
    if ((way) == 13) MPI_File_##verb##_at_all_begin(file, 0, buffer, __VA_ARGS__);      \
    if ((way) == 13) MPI_File_##verb##_at_all_end(file, buffer, &status);               \
    MPI_Wait(&request, MPI_STATUS_IGNORE);                                              \
  } while (false)
// NOLINTEND(*-macro-usage)

MPI_File open_scratch_file(MPI_Comm comm) {
  int process = getpid();
  MPI_Bcast(&process, 1, MPI_INT, 0, comm);
  const std::string path = testing::TempDir() + "twinmem_mpi_calls_" + std::to_string(process);
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(comm, path.c_str(), MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                &file);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  return file;
}

MPI_Datatype random_column(Trial& trial) {
  MPI_Datatype made = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 2, trial.own().between(2, 4), MPI_INT, &made);
  return trial.types().keep(made);
}

TEST(Files, EveryWriteAndEveryRead) {
  MPI_File file = open_scratch_file(MPI_COMM_SELF);
  for (std::size_t way = 0; way < 14; ++way) {
    SCOPED_TRACE(way);
    expect_same_as_on_host(3, [&](Trial& trial) {
      MPI_Datatype out = random_column(trial);
      MPI_Datatype in = random_column(trial);
      void* const written = trial.buffer(out, 4);
      void* const read = trial.buffer(in, 4);
      MPI_File_set_size(file, 0);
      ACCESS_FILE(write, way, file, written, 4, out);
      ACCESS_FILE(read, way, file, read, 4, in);
    });
  }
  MPI_File_close(&file);
}

TEST(Files, AllRanksShareOneAndAReadStopsAtItsEnd) {
  MPI_File file = open_scratch_file(MPI_COMM_WORLD);
  expect_same_as_on_host(4, [&](Trial& trial) {
    MPI_Datatype column = random_column(trial);
    const MPI_Offset each = MPI_Offset{2} * size_of(column);
    MPI_File_write_at_all(file, own_rank() * each, trial.buffer(column, 2), 2, column, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, ring_rank(1) * each, trial.buffer(column, 2), 2, column, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, (rank_count() * each) - 8, trial.buffer(MPI_INT, 9), 9, MPI_INT,
                     MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
  });
  MPI_File_close(&file);
}

}  // namespace
}  // namespace twinmem::test
