# The package for find_package(Tilestitch). It is the component `cpp`, which a wheel leaves out.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(component COMPONENT cpp)
if(SKBUILD)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Tilestitch")

foreach(folder os tileops program dist runtime trace api ir passes grad builder composite codegen cpu
               cuda cuda_compile driver)
  set_target_properties(tilestitch_${folder} PROPERTIES EXPORT_NAME private_${folder})
  install(TARGETS tilestitch_${folder} EXPORT Tilestitch ARCHIVE ${component}
          INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endforeach()
set_target_properties(tilestitch_api PROPERTIES EXPORT_NAME runtime)
set_target_properties(tilestitch_driver PROPERTIES EXPORT_NAME compiler)
if(TARGET tilestitch_mpi)
  set_target_properties(tilestitch_mpi PROPERTIES EXPORT_NAME mpi)
  install(TARGETS tilestitch_mpi EXPORT TilestitchMpi ARCHIVE ${component})
  install(EXPORT TilestitchMpi NAMESPACE Tilestitch:: DESTINATION "${package_dir}" ${component})
endif()

install(DIRECTORY include/tilestitch TYPE INCLUDE ${component})
install(EXPORT Tilestitch NAMESPACE Tilestitch:: FILE TilestitchTargets.cmake
        DESTINATION "${package_dir}" ${component})
write_basic_package_version_file(TilestitchConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/TilestitchConfig.cmake "${PROJECT_BINARY_DIR}/TilestitchConfigVersion.cmake"
        DESTINATION "${package_dir}" ${component})
