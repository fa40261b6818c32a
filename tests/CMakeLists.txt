find_package(GTest REQUIRED)
find_package(spdlog REQUIRED)

if(BERTH_SANITIZE MATCHES fuzzer)
  add_executable(fuzz fuzz/targets.cc)
  target_link_libraries(fuzz PRIVATE berth_simulation berth_plugins berth_proto simdjson::simdjson spdlog::spdlog)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

add_executable(parse-speed EXCLUDE_FROM_ALL bench/parse_speed.cc)
target_link_libraries(parse-speed PRIVATE simdjson::simdjson)

add_executable(compare-encodings cluster/compare_encodings.cc)
target_link_libraries(compare-encodings PRIVATE berth_kube berth_plugins)
target_compile_options(compare-encodings PRIVATE -O0)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
berth_units(support ${support})
set(libraries berth_actors berth_plugins berth_simulation rocksdb simdjson::simdjson spdlog::spdlog GTest::gmock
              GTest::gtest_main)
add_library(test_support STATIC ${support})
target_compile_options(test_support PUBLIC -O0)
target_link_libraries(test_support PUBLIC ${libraries})

add_executable(gang-delay EXCLUDE_FROM_ALL bench/gang_delay.cc support/rig.cc support/objects.cc)
target_link_libraries(gang-delay PRIVATE berth_plugins berth_kube berth_proto simdjson::simdjson tcmalloc_minimal)
add_executable(move-planning EXCLUDE_FROM_ALL bench/move_planning.cc support/rig.cc support/objects.cc)
target_link_libraries(move-planning PRIVATE berth_plugins berth_kube berth_proto simdjson::simdjson tcmalloc_minimal)

# The failover simulation again, optimised, for runs with many seeds.
file(GLOB simulation CONFIGURE_DEPENDS unit/simulation/*.cc)
berth_units(simulation ${simulation})
add_executable(failover-soak EXCLUDE_FROM_ALL ${simulation} ${support})
set_target_properties(failover-soak PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(failover-soak PRIVATE ${libraries})
if(NOT BERTH_SANITIZE)
  target_link_libraries(failover-soak PRIVATE tcmalloc_minimal)
endif()

# Code with sanitizers is not optimised, and runs up to forty times slower.
set(unit_timeout 900)
set(script_timeout 1200)
if(BERTH_SANITIZE)
  set(unit_timeout 7200)
  set(script_timeout 7200)
endif()

# Each folder of unit/ is one GoogleTest program.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(suite ${suites})
  file(GLOB sources CONFIGURE_DEPENDS unit/${suite}/*.cc)
  berth_units(units ${sources})
  add_executable(${suite}-test ${units})
  target_link_libraries(${suite}-test PRIVATE test_support)
  add_test(NAME ${suite} COMMAND ${suite}-test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${suite} PROPERTIES LABELS ${suite} TIMEOUT ${unit_timeout})
endforeach()
target_link_libraries(cli-test PRIVATE berth_cli)

# Each script of command/ and cluster/ drives the program as a user would.
find_package(Python3 3.11 REQUIRED)
set(environment BERTH=$<TARGET_FILE:berth> BERTH_BUILD=${PROJECT_BINARY_DIR} BERTH_SANITIZE=${BERTH_SANITIZE}
                PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/lab)
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} command/test_*.py cluster/test_*.py)
foreach(script ${scripts})
  string(REGEX REPLACE "(.*)/test_(.*)\\.py" "\\1-\\2" name ${script})
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT ${script_timeout})
  if(script MATCHES ^cluster)
    # A control plane needs both cores to itself.
    set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
  endif()
endforeach()
set_tests_properties(command-shards cluster-failover PROPERTIES LABELS actors)
