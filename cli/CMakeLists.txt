berth_library(cli)
target_link_libraries(berth_cli PUBLIC berth_actors berth_plugins)
