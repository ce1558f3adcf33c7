include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/twinmem)
configure_package_config_file(cmake/twinmem-config.cmake.in twinmem-config.cmake INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(twinmem-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/twinmem-config.cmake ${PROJECT_BINARY_DIR}/twinmem-config-version.cmake
  cmake/twinmem-find-kokkos.cmake
  DESTINATION ${package_dir})
