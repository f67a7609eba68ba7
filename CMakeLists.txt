cmake_minimum_required(VERSION 3.21)
project(Tilestitch VERSION 0.1.0 LANGUAGES CXX)

option(TILESTITCH_TESTS "Build the C++ tests and examples" OFF)
option(TILESTITCH_PYTHON "Build the Python extension" OFF)
option(TILESTITCH_MPI "Build what runs programs on many ranks, if MPI is found" ON)
option(TILESTITCH_BENCHMARKS "Build the C++ benchmarks" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# With CMAKE_UNITY_BUILD, each folder is one unit, which builds several times faster than its files.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # A launch copies many small structures, for which GCC's `rep movs` is slow to start.
  add_compile_options($<$<CONFIG:Release>:-mstringop-strategy=libcall>)
endif()

# One static library for a folder of src/.
function(tilestitch_library folder)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp")
  string(REPLACE "/" "_" folder ${folder})
  add_library(tilestitch_${folder} STATIC ${sources})
  target_include_directories(tilestitch_${folder}
                             PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                             PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_compile_features(tilestitch_${folder} PUBLIC cxx_std_20)
  target_link_libraries(tilestitch_${folder} PUBLIC ${ARGN})
endfunction()

# Defines the function of a folder's prelude.h, which returns the text of some headers of src/.
function(embed_prelude folder namespace)
  string(REPLACE "/" "_" library ${folder})
  set(name ${library}_prelude)
  file(GLOB embedded CONFIGURE_DEPENDS src/tileops/*.h src/program/*abi.h src/cuda/device/*.h)
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND "${CMAKE_COMMAND}" -DFOLDER=${folder} -DNAMESPACE=${namespace} -DOUTPUT=${name}.cpp
            "-DROOT=${PROJECT_SOURCE_DIR}/src" "-DHEADERS=${ARGN}"
            -P "${PROJECT_SOURCE_DIR}/cmake/embed_prelude.cmake"
    DEPENDS cmake/embed_prelude.cmake ${embedded}
    VERBATIM)
  target_sources(tilestitch_${library} PRIVATE ${name}.cpp)
  set_property(SOURCE "${PROJECT_BINARY_DIR}/${name}.cpp" PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

add_subdirectory(src/tileops)
tilestitch_library(os Threads::Threads ${CMAKE_DL_LIBS})
tilestitch_library(program tilestitch_os)
tilestitch_library(runtime tilestitch_program)
tilestitch_library(dist tilestitch_runtime)
tilestitch_library(trace tilestitch_runtime)
tilestitch_library(api tilestitch_dist tilestitch_trace tilestitch_tileops)
tilestitch_library(ir tilestitch_os)
tilestitch_library(passes tilestitch_ir)
tilestitch_library(grad tilestitch_passes)
tilestitch_library(builder tilestitch_grad tilestitch_program)
target_compile_definitions(tilestitch_builder PRIVATE TILESTITCH_FRONT_END)
# It overloads every operation, which the other files must not see.
set_property(SOURCE src/builder/located.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
tilestitch_library(composite tilestitch_builder)
target_compile_definitions(tilestitch_composite PRIVATE TILESTITCH_FRONT_END)
tilestitch_library(codegen tilestitch_ir tilestitch_program)
embed_prelude(codegen codegen program/exchange_abi.h program/native_abi.h tileops/extended.h
              tileops/lanes.h)
tilestitch_library(cpu tilestitch_passes tilestitch_codegen tilestitch_runtime tilestitch_tileops)
tilestitch_library(cuda tilestitch_runtime)
tilestitch_library(cuda/compile tilestitch_passes tilestitch_codegen tilestitch_cuda)
embed_prelude(cuda/compile cuda cuda/device/sort.h cuda/device/product.h cuda/device/kernel.h)
tilestitch_library(driver tilestitch_composite tilestitch_cpu tilestitch_cuda_compile tilestitch_api)
add_library(Tilestitch::runtime ALIAS tilestitch_api)
add_library(Tilestitch::compiler ALIAS tilestitch_driver)
include(cmake/mpi.cmake)
include(cmake/abi.cmake)
include(cmake/install.cmake)

if(TILESTITCH_PYTHON)
  add_subdirectory(python)
endif()
if(TILESTITCH_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/cuda)
  add_subdirectory(tests/fuzz)
  add_subdirectory(examples/cpp)
endif()
if(TILESTITCH_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
