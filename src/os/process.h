// This process.
#pragma once

namespace tilestitch::os {

int process_id();
bool is_main_thread();

/// Has each later `fork` call these: the first before it, and one of the others after it.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

[[noreturn]] void sleep_until_exit();

}  // namespace tilestitch::os
