// A group's window, in MPI: shared memory inside a node, and messages between nodes.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "dist/window.h"

namespace tilestitch::dist {

/// Collective. Throws on all ranks or on none. The window lasts until `free`, or until MPI ends.
std::shared_ptr<Window> open_window(MPI_Comm communicator, std::int64_t bytes,
                                    std::optional<int> ranks_per_node);

/// Throws `ErrorKind::Runtime` unless the result of the MPI function is success.
void check_mpi(int result, const char* function);

}  // namespace tilestitch::dist
