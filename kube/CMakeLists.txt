find_package(CURL REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)

berth_library(kube)
target_link_libraries(berth_kube PUBLIC berth_framework PRIVATE CURL::libcurl spdlog::spdlog yaml)
