# Writes OUTPUT, a source file whose `prelude()` gives the text of the HEADERS below ROOT, with the
# headers that they include put in place.
function(expand header)
  get_property(seen GLOBAL PROPERTY "seen_${header}")
  if(seen)
    return()
  endif()
  set_property(GLOBAL PROPERTY "seen_${header}" TRUE)
  file(READ "${ROOT}/${header}" text)
  string(REGEX MATCHALL "#include \"[^\"]+\"" includes "${text}")
  foreach(line IN LISTS includes)
    string(REGEX REPLACE "#include \"([^\"]+)\"" "\\1" included "${line}")
    expand("${included}")
  endforeach()
  string(REGEX REPLACE "#pragma once|#include \"[^\"]+\"" "" text "${text}")
  file(APPEND "${OUTPUT}" "${text}")
endfunction()

file(WRITE "${OUTPUT}" "#include \"${FOLDER}/prelude.h\"\n
std::string_view tilestitch::${NAMESPACE}::prelude() {\n  return R\"prelude(")
foreach(header IN LISTS HEADERS)
  expand("${header}")
endforeach()
file(APPEND "${OUTPUT}" ")prelude\";\n}\n")
