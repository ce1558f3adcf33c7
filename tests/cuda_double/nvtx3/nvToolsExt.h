#pragma once

// NOLINTBEGIN: these names are NVTX's
int nvtxRangePushA(const char* message);
int nvtxRangePop();
// NOLINTEND
