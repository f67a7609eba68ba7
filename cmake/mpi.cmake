# Tilestitch::mpi, the one library that links MPI. Everything else is built with or without it.
if(TILESTITCH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3.0 COMPONENTS CXX)
endif()
if(TILESTITCH_MPI AND MPI_CXX_FOUND)
  tilestitch_library(mpi tilestitch_dist MPI::MPI_CXX)
  add_library(Tilestitch::mpi ALIAS tilestitch_mpi)
endif()
