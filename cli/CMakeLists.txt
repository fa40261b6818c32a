find_package(CLI11 REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
find_package(prometheus-cpp REQUIRED GLOBAL)
pkg_check_modules(httplib REQUIRED cpp-httplib)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS simulate/page.html)
file(READ simulate/page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(@page@)page\"" @ONLY)

set_source_files_properties(run/endpoints.cc PROPERTIES COMPILE_OPTIONS "${httplib_CFLAGS}")
# CLI11 is slow to optimise. Not -O0, since the linker would take this file's copies of templates for the whole program.
set_source_files_properties(flags.cc PROPERTIES COMPILE_DEFINITIONS BERTH_VERSION="${PROJECT_VERSION}"
                                                COMPILE_OPTIONS -O1)
berth_library(cli)
target_include_directories(berth_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(berth_cli PUBLIC berth_actors berth_plugins berth_simulation
                      PRIVATE prometheus-cpp::core spdlog::spdlog ${httplib_LIBRARIES} ssl crypto)

add_executable(berth main.cc)
target_link_libraries(berth PRIVATE berth_cli)
if(NOT BERTH_SANITIZE)
  # Messages are made on one thread and freed on another, which glibc's allocator does slowly. This one also reuses
  # the block that was freed last, which is still in the cache.
  target_link_libraries(berth PRIVATE tcmalloc_minimal)
endif()
set_target_properties(berth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
