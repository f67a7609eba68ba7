# A project of its own: it finds an installed Tilestitch, and links no compiler.
cmake_minimum_required(VERSION 3.21)
project(PagedDecode LANGUAGES CXX)

find_package(Tilestitch 0.1 REQUIRED)
add_executable(paged_decode paged_decode.cpp)
target_link_libraries(paged_decode PRIVATE Tilestitch::runtime)
