find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE Tilestitch::compiler Python::NumPy)
target_include_directories(_core PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_compile_definitions(_core PRIVATE TILESTITCH_VERSION="${PROJECT_VERSION}" TILESTITCH_FRONT_END)

# A module of its own, so that only `tilestitch.dist` loads MPI.
set(modules _core)
if(TARGET Tilestitch::mpi)
  nanobind_add_module(_mpi NB_SUPPRESS_WARNINGS mpi/module.cpp)
  target_link_libraries(_mpi PRIVATE Tilestitch::mpi)
  target_include_directories(_mpi PRIVATE "${PROJECT_SOURCE_DIR}/src")
  set_target_properties(_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  list(APPEND modules _mpi)
endif()

if(SKBUILD)
  install(TARGETS ${modules} LIBRARY DESTINATION tilestitch)
elseif(NOT CMAKE_LIBRARY_OUTPUT_DIRECTORY)
  # So that the package can be imported from the source tree.
  set_target_properties(${modules} PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/tilestitch")
endif()

# Rewrites the committed type stub, after a change to the bindings.
add_custom_target(stub
                  COMMAND Python::Interpreter -m nanobind.stubgen -q -P -m _core -o _core.pyi
                          -p ../stub_patterns.txt -i $<TARGET_FILE_DIR:_core>
                  COMMAND Python::Interpreter -m ruff check -q --fix-only _core.pyi
                  COMMAND Python::Interpreter -m ruff format -q _core.pyi
                  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/tilestitch"
                  DEPENDS _core)

# The tests also run on MPICH, through a second build of the module.
if(TILESTITCH_TESTS AND TARGET _mpi)
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(MPICH QUIET mpich)
  endif()
endif()
if(MPICH_FOUND)
  get_target_property(mpi_sources tilestitch_mpi SOURCES)
  nanobind_add_module(_mpi_on_mpich NB_SUPPRESS_WARNINGS mpi/module.cpp ${mpi_sources})
  target_link_libraries(_mpi_on_mpich PRIVATE tilestitch_dist mpich)
  target_include_directories(_mpi_on_mpich PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_include_directories(_mpi_on_mpich SYSTEM PRIVATE ${MPICH_INCLUDE_DIRS})
  target_compile_definitions(_mpi_on_mpich PRIVATE MPICH_SKIP_MPICXX)
  set_target_properties(_mpi_on_mpich PROPERTIES OUTPUT_NAME _mpi EXPORT_COMPILE_COMMANDS OFF
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/mpich")
  # mpi4py's wheel asks for MPICH by a name that Debian does not give it.
  find_library(MPICH_LIBRARY mpich HINTS ${MPICH_LIBRARY_DIRS} REQUIRED)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/mpich")
  file(CREATE_LINK "${MPICH_LIBRARY}" "${PROJECT_BINARY_DIR}/mpich/libmpi.so.12" SYMBOLIC)
endif()
