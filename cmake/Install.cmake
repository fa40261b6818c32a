include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Berth)

install(TARGETS berth COMPONENT program)
install(DIRECTORY deploy/ DESTINATION ${CMAKE_INSTALL_DATADIR}/berth/deploy COMPONENT program)
install(DIRECTORY examples/ DESTINATION ${CMAKE_INSTALL_DATADIR}/berth/examples COMPONENT program)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/berth COMPONENT program)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/berth COMPONENT program)

# What a scheduler with plugins of its own builds against.
install(TARGETS berth_framework berth_plugins berth_proto berth_storage berth_kube berth_simulation berth_actors
                berth_cli
        EXPORT Berth COMPONENT development)
install(DIRECTORY framework DESTINATION include/berth COMPONENT development FILES_MATCHING PATTERN *.h)
install(FILES cli/app.h DESTINATION include/berth/cli COMPONENT development)
install(DIRECTORY plugins DESTINATION include/berth COMPONENT development FILES_MATCHING PATTERN *.h)

install(EXPORT Berth NAMESPACE Berth:: FILE BerthTargets.cmake DESTINATION ${package_folder} COMPONENT development)
install(FILES cmake/BerthConfig.cmake cmake/FindCAF.cmake DESTINATION ${package_folder} COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME berth)
set(CPACK_PACKAGE_CONTACT "The Berth maintainers")
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};Berth;program;/")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
