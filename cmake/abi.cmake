# Saved native code runs only under the release and the interface that it was built for.
set(hashes "")
foreach(header program/abi.h program/executable.h tileops/library.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "src/${header}")
  file(SHA256 "${PROJECT_SOURCE_DIR}/src/${header}" hash)
  string(APPEND hashes "${hash}")
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING "${hash}" 0 12 hash)
set_property(SOURCE src/program/native_code.cpp PROPERTY COMPILE_DEFINITIONS
             TILESTITCH_VERSION="${PROJECT_VERSION}" TILESTITCH_ABI_HASH="${hash}")
