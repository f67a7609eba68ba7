add_executable(segment_softmax segment_softmax.cpp)
target_link_libraries(segment_softmax PRIVATE Tilestitch::compiler)
add_test(NAME example_segment_softmax COMMAND segment_softmax)
set_tests_properties(example_segment_softmax PROPERTIES
                     ENVIRONMENT "TILESTITCH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache")
