// The back end whose tiles run on an NVIDIA GPU, one thread block each.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "tilestitch/options.h"

namespace tilestitch::cuda {

/// For the GPU that the options name. It refers to them.
std::unique_ptr<backend::Backend> make_backend(const CompileOptions& options);

}  // namespace tilestitch::cuda
