find_package(CURL REQUIRED GLOBAL)
find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(simdjson REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)

berth_library(kube)
target_link_libraries(berth_kube PUBLIC berth_framework fmt::fmt
                      PRIVATE CURL::libcurl nlohmann_json::nlohmann_json simdjson::simdjson spdlog::spdlog yaml)
