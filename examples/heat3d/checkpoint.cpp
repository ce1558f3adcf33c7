#include "heat3d/checkpoint.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <utility>
#include <vector>

namespace heat3d {
namespace {

namespace fs = std::filesystem;
namespace mpi = twinmem::mpi;

struct Header {
  std::array<char, 8> magic = {"heat3d\n"};
  std::int32_t size = 0;
  std::int32_t step = 0;
};

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

File open_file(const std::string& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode));
  if (!file) throw std::system_error(errno, std::generic_category());
  return file;
}

std::size_t cube_of(int size) {
  const auto edge = static_cast<std::size_t>(size);
  return edge * edge * edge;
}

/// Returns the layout in which rank 0 has the whole domain, and the other ranks have nothing.
mpi::Layout all_on_rank_0(const example::World& world, const mpi::Domain& domain) {
  if (world.rank != 0) return {};
  return {.patches = {{.cells = domain.cells}}};
}

int read_file(const std::string& path, int size, std::vector<double>& values) {
  using std::to_string;
  const File file = open_file(path, "rb");
  Header header;
  if (std::fread(&header, sizeof header, 1, file.get()) != 1)
    throw std::runtime_error("it has no complete header");
  if (header.magic != Header().magic || header.step < 0) throw std::runtime_error("heat3d did not write it");
  if (header.size != size)
    throw std::runtime_error("it has " + to_string(header.size) + "^3 cells, but --size is " +
                             to_string(size));
  const std::size_t expected = sizeof header + (cube_of(size) * sizeof(double));
  if (const std::uintmax_t bytes = fs::file_size(path); bytes != expected)
    throw std::runtime_error("it has " + to_string(bytes) + " bytes, but should have " + to_string(expected));
  values.resize(cube_of(size));
  if (std::fread(values.data(), sizeof(double), values.size(), file.get()) != values.size())
    throw std::system_error(errno, std::generic_category());
  return header.step;
}

std::string temporary_name(const std::string& path) { return path + ".partial"; }

void write_file(const std::string& path, const Header& header, const twinmem::Array<double>& values) {
  const std::string temporary = temporary_name(path);
  const File file = open_file(temporary, "wb");
  if (std::fwrite(&header, sizeof header, 1, file.get()) != 1 ||
      std::fwrite(values.data(), sizeof(double), values.size(), file.get()) != values.size() ||
      std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0) {
    const int cause = errno;
    fs::remove(temporary);
    throw std::system_error(cause, std::generic_category());
  }
  fs::rename(temporary, path);
}

}  // namespace

int read_checkpoint(const example::World& world, const example::Block& block, const std::string& path,
                    twinmem::Array<double>& u) {
  std::vector<double> whole;
  int step = 0;
  example::on_rank_0(world, "cannot read the checkpoint " + path,
                     [&] { step = read_file(path, block.domain.cells[0], whole); });
  MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD);
  mpi::Redistribution scatter(MPI_COMM_WORLD, block.domain, all_on_rank_0(world, block.domain),
                              block.layout());
  scatter.copy({{mpi::field(whole.data()), mpi::field(u.data())}});
  return step;
}

CheckpointWriter::CheckpointWriter(const example::World& world, const example::Block& block, std::string path)
    : world_(world),
      size_(block.domain.cells[0]),
      path_(std::move(path)),
      to_rank_0_(MPI_COMM_WORLD, block.domain, block.layout(), all_on_rank_0(world, block.domain)) {
  example::on_rank_0(world_, "cannot write the checkpoint " + path_, [&] {
    if (fs::exists(path_) && !fs::is_regular_file(path_))
      throw std::runtime_error("it is not a regular file");
    open_file(temporary_name(path_), "wb");
    fs::remove(temporary_name(path_));
    // The array is never used on the device, so a lazy mirror takes no memory there.
    whole_ = twinmem::Array<double>(
        cube_of(size_),
        {.kind = twinmem::AllocKind::HostPinned, .label = "checkpoint", .mirror = twinmem::Mirror::Lazy});
  });
}

void CheckpointWriter::start(twinmem::Array<double>& u, twinmem::Stream stream) {
  gather_ = to_rank_0_.bind({{mpi::field(u.device_data()), mpi::field(whole_.data())}});
  gather_.start(stream);
  gather_.finish(download_);
}

void CheckpointWriter::write(int step) {
  download_.wait();
  example::on_rank_0(world_, "cannot write the checkpoint " + path_,
                     [&] { write_file(path_, {.size = size_, .step = step}, whole_); });
}

}  // namespace heat3d
