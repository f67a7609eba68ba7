// The back end whose tiles run on the host's cores.
#pragma once

#include <memory>

#include "backend/backend.h"

namespace tilestitch::cpu {

std::unique_ptr<backend::Backend> make_backend();

}  // namespace tilestitch::cpu
