find_package(absl REQUIRED GLOBAL)
find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(simdjson REQUIRED GLOBAL)

set_source_files_properties(scan/shard_census.cc scan/shard_scan.cc PROPERTIES COMPILE_OPTIONS "${BERTH_VECTOR_OPTIONS}")
berth_library(framework)
target_link_libraries(berth_framework PUBLIC absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
                                             absl::status absl::statusor absl::strings absl::time
                                             fmt::fmt nlohmann_json::nlohmann_json simdjson::simdjson)
