# Gives Tilestitch::runtime, which loads and runs saved programs, and Tilestitch::compiler, which
# also builds and compiles them.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/TilestitchTargets.cmake")
