# Berth::framework has the extension points; Berth::cli has run_app() and the built-in plugins.
include(CMakeFindDependencyMacro)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
foreach(package absl CAF CURL fmt nlohmann_json prometheus-cpp simdjson spdlog)
  find_dependency(${package})
endforeach()
include(${CMAKE_CURRENT_LIST_DIR}/BerthTargets.cmake)
