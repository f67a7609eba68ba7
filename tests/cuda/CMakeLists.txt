find_package(GTest REQUIRED)
include(CheckCXXCompilerFlag)
include_directories("${PROJECT_SOURCE_DIR}/src")

file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(cuda_emulator SHARED ${sources})
target_link_libraries(cuda_emulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_library(cuda_protocol_device MODULE protocol/device.cpp)
target_link_libraries(cuda_protocol_device PRIVATE cuda_emulator)

# ThreadSanitizer cannot follow a call stack across fibers, but it does not need one to find races.
check_cxx_compiler_flag("-Werror --param=tsan-instrument-func-entry-exit=0" CAN_OMIT_CALL_STACKS)
if(CAN_OMIT_CALL_STACKS AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  target_compile_options(cuda_emulator PUBLIC --param=tsan-instrument-func-entry-exit=0)
endif()

add_executable(test_cuda protocol/protocol_test.cpp)
target_link_libraries(test_cuda PRIVATE tilestitch_cuda GTest::gtest_main)
target_compile_definitions(test_cuda PRIVATE TILESTITCH_EMULATOR="$<TARGET_FILE:cuda_emulator>"
                           TILESTITCH_DEVICE_IMAGE="$<TARGET_FILE:cuda_protocol_device>")
add_dependencies(test_cuda cuda_protocol_device)
add_test(NAME cuda COMMAND test_cuda)
