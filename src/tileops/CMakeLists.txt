add_library(tilestitch_tileops STATIC library/dispatch.cpp library/keeper.cpp library/tables.cpp)
target_include_directories(tilestitch_tileops PRIVATE ..)

# The instruction sets to build for, and the flags of each. `dispatch.cpp` chooses among them.
set(targets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND targets avx2 avx512)
  target_compile_definitions(tilestitch_tileops PRIVATE TILESTITCH_X86_BUILDS)
endif()
set(flags_avx2 -mavx2 -mfma -mf16c -mbmi2)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
  # See `workarounds` in codegen. `make lint` clears them, since clang-tidy does not know them.
  set(TILESTITCH_GCC12_FLAGS -mmove-max=128 -mstore-max=128 CACHE STRING "Against a miscompilation")
  list(APPEND flags_avx2 ${TILESTITCH_GCC12_FLAGS})
endif()
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

set(TILESTITCH_TILE_OPTIMISATION -O2 CACHE STRING "The tile library's, in every type of build")
foreach(target IN LISTS targets)
  # How to compile code that uses the vector headers. Unoptimised, it is useless even for debugging.
  add_library(tilestitch_flags_${target} INTERFACE)
  target_compile_options(tilestitch_flags_${target} INTERFACE
                         ${TILESTITCH_TILE_OPTIMISATION} -fwrapv -fno-strict-aliasing -fno-math-errno
                         ${flags_${target}})
  target_include_directories(tilestitch_flags_${target} INTERFACE ..)

  add_library(tilestitch_tileops_${target} OBJECT library/fourier.cpp library/matmul.cpp
                                                  library/sort.cpp)
  target_compile_definitions(tilestitch_tileops_${target} PRIVATE TILESTITCH_TARGET=${target})
  target_link_libraries(tilestitch_tileops_${target} PRIVATE tilestitch_flags_${target})
  target_sources(tilestitch_tileops PRIVATE $<TARGET_OBJECTS:tilestitch_tileops_${target}>)
endforeach()
