set_source_files_properties(node_resources/kernels.cc PROPERTIES COMPILE_OPTIONS "${BERTH_VECTOR_OPTIONS}")
berth_library(plugins)
target_link_libraries(berth_plugins PUBLIC berth_framework PRIVATE re2)
