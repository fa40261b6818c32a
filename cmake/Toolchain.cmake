set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Scores must equal Go's floating-point results, so no fused multiply-add.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# Lets loops with comparisons and square roots vectorise. No value changes.
set(BERTH_VECTOR_OPTIONS -fno-trapping-math -fno-math-errno)
if(NOT BERTH_SANITIZE)
  list(APPEND BERTH_VECTOR_OPTIONS -O3)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # g++ 12 reports these inside std::string, std::variant and std::optional.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  # This one takes a source file that is compiled with its neighbours for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

set(BERTH_SANITIZE "" CACHE STRING "Value for -fsanitize")
if(BERTH_SANITIZE)
  # Unoptimised code builds in half the time, but a fuzzer needs its runs to be quick.
  set(CMAKE_CXX_FLAGS_RELEASE -O0)
  if(BERTH_SANITIZE MATCHES fuzzer)
    set(CMAKE_CXX_FLAGS_RELEASE -O1)
  endif()
  add_compile_options(-g1 -fsanitize=${BERTH_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${BERTH_SANITIZE})
endif()
