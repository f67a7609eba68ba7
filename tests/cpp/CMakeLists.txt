find_package(GTest REQUIRED)

# One test program for each folder here, linked with the library of the same name.
foreach(folder tileops runtime ir builder passes codegen driver mpi)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  if(sources AND TARGET tilestitch_${folder})
    add_executable(test_${folder} ${sources})
    target_include_directories(test_${folder} PRIVATE "${PROJECT_SOURCE_DIR}/src"
                               "${PROJECT_SOURCE_DIR}/include")
    target_link_libraries(test_${folder} PRIVATE tilestitch_${folder} GTest::gtest_main)
    add_test(NAME ${folder} COMMAND test_${folder})
    set_tests_properties(${folder} PROPERTIES
                         ENVIRONMENT "TILESTITCH_CACHE_DIR=${PROJECT_BINARY_DIR}/cache")
  endif()
endforeach()
target_compile_definitions(test_driver PRIVATE
                           TILESTITCH_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
add_subdirectory(tileops)
