add_executable(segment_softmax segment_softmax.cpp)
target_link_libraries(segment_softmax PRIVATE Tilestitch::compiler)
add_test(NAME example_segment_softmax COMMAND segment_softmax)
set_tests_properties(example_segment_softmax PROPERTIES
                     ENVIRONMENT "TILESTITCH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache")

find_package(LAPACK QUIET)
if(LAPACK_FOUND)
  add_executable(tiled_cholesky tiled_cholesky.cpp)
  target_link_libraries(tiled_cholesky PRIVATE Tilestitch::compiler LAPACK::LAPACK)
  add_test(NAME example_tiled_cholesky COMMAND tiled_cholesky)
  set_tests_properties(example_tiled_cholesky PROPERTIES ENVIRONMENT
                       "TILESTITCH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache;OPENBLAS_NUM_THREADS=1")
endif()

if(TARGET Tilestitch::mpi)
  add_executable(ranks ranks.cpp)
  target_link_libraries(ranks PRIVATE Tilestitch::compiler Tilestitch::mpi)
  add_test(NAME example_ranks COMMAND "${MPIEXEC_EXECUTABLE}" -n 3 $<TARGET_FILE:ranks>)
  set_tests_properties(example_ranks PROPERTIES TIMEOUT 200)
  set_property(TEST example_ranks PROPERTY ENVIRONMENT
               "TILESTITCH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache" OMPI_ALLOW_RUN_AS_ROOT=1
               OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1)
endif()
