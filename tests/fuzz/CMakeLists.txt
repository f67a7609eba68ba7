# Only the `fuzz` preset builds it, since it needs Clang.
add_executable(fuzz_reader EXCLUDE_FROM_ALL read_program.cpp ../../src/driver/decode_ir.cpp)
target_include_directories(fuzz_reader PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(fuzz_reader PRIVATE tilestitch_program tilestitch_ir)
target_link_options(fuzz_reader PRIVATE -fsanitize=fuzzer)
