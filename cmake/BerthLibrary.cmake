# Makes the static library berth_NAME from every .cc file below the current folder, main.cc aside.
function(berth_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(berth_${name} STATIC ${sources})
  set_target_properties(berth_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(berth_${name} PUBLIC cxx_std_20)
  target_include_directories(berth_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                                  $<INSTALL_INTERFACE:include/berth>)
endfunction()
