# proto/NAME.capnp gives "proto/NAME.capnp.h".
file(GLOB schemas CONFIGURE_DEPENDS *.capnp)
set(generated)
foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${stem}.c++ ${stem}.h
                     COMMAND capnp compile -oc++:${PROJECT_BINARY_DIR} --src-prefix=${PROJECT_SOURCE_DIR} ${schema}
                     DEPENDS ${schemas} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
  list(APPEND generated ${stem}.c++ ${stem}.h)
endforeach()

berth_library(proto)
target_sources(berth_proto PRIVATE ${generated})
target_include_directories(berth_proto PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>)
target_link_libraries(berth_proto PUBLIC berth_framework capnp kj)
target_compile_options(berth_proto PRIVATE -include${CMAKE_CURRENT_SOURCE_DIR}/clang_comparisons.h)
