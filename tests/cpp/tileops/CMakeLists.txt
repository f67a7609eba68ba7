# Adds the vector headers, compiled for each instruction set, to the program of these tests.
foreach(target baseline avx2 avx512)
  if(TARGET tilestitch_flags_${target})
    add_library(test_vectors_${target} OBJECT targeted/vector_ops.cpp targeted/select_ops.cpp
                targeted/unit_models.cpp)
    target_compile_definitions(test_vectors_${target} PRIVATE TILESTITCH_TARGET=${target})
    target_link_libraries(test_vectors_${target} PRIVATE tilestitch_flags_${target})
    target_sources(test_tileops PRIVATE $<TARGET_OBJECTS:test_vectors_${target}>)
  endif()
endforeach()

set(TILESTITCH_SAMPLES 2000 CACHE STRING "The arguments of each kind that accuracy tests try")
target_compile_definitions(test_tileops PRIVATE TILESTITCH_SAMPLES=${TILESTITCH_SAMPLES})
