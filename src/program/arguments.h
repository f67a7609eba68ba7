// Checks a call against what its program was compiled for.
#pragma once

#include "tilestitch/array.h"
#include "tilestitch/signature.h"

namespace tilestitch {

/// Throws `Error` unless the arguments match the signature, every written array is writable, and no
/// element of a written array can be reached in two ways.
void check_arguments(const Signature& signature, const Arguments& arguments);

}  // namespace tilestitch
