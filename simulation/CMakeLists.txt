set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS input/workload_kinds.yaml)
file(READ input/workload_kinds.yaml table)
file(CONFIGURE OUTPUT workload_kinds.inc CONTENT "R\"table(@table@)table\"" @ONLY)

berth_library(simulation)
target_include_directories(berth_simulation PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(berth_simulation PUBLIC berth_kube)
