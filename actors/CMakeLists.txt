find_package(CAF REQUIRED GLOBAL)

berth_library(actors)
target_link_libraries(berth_actors PUBLIC berth_framework berth_proto berth_storage berth_kube
                      PRIVATE CAF::core CAF::io CAF::openssl spdlog::spdlog ssl crypto)
