# The tile library and its tests alone, with GoogleTest built from source for the same target.
cmake_minimum_required(VERSION 3.21)
project(TilestitchCross LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(GTEST_SOURCE /usr/src/googletest/googletest CACHE PATH "The sources of GoogleTest")
set(TILESTITCH_SAMPLES 100 CACHE STRING "Few, because long double is emulated twice over")
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off)
add_subdirectory(../../src/tileops tileops)

file(GLOB tests CONFIGURE_DEPENDS ../cpp/tileops/*.cpp)
add_executable(test_tileops ${tests} ${GTEST_SOURCE}/src/gtest-all.cc
               ${GTEST_SOURCE}/src/gtest_main.cc)
set_property(SOURCE ${GTEST_SOURCE}/src/gtest-all.cc ${GTEST_SOURCE}/src/gtest_main.cc
             PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(test_tileops PRIVATE ../../src)
target_include_directories(test_tileops SYSTEM PRIVATE ${GTEST_SOURCE} ${GTEST_SOURCE}/include)
target_link_libraries(test_tileops PRIVATE tilestitch_tileops)
add_subdirectory(../cpp/tileops tests)

enable_testing()
add_test(NAME matmul COMMAND test_tileops --gtest_filter=*Matmul*)
add_test(NAME others COMMAND test_tileops --gtest_filter=-*Matmul*)
