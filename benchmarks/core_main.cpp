#include "harness.hpp"

int main(int argc, char** argv) {
  return bench::run(argc, argv, [] {
    bench::add_lookup_contests();
    bench::add_allocation_contests();
    bench::add_temporary_contests();
    bench::add_tracking_contests();
    bench::add_transfer_contests();
  });
}
