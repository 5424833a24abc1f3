# What `cmake --install` gives. Nothing in it names its own prefix, so the whole may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(data ${CMAKE_INSTALL_DATADIR}/pontis)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pontis)
set(staged ${PROJECT_BINARY_DIR}/to_install)

get_property(programs GLOBAL PROPERTY PONTIS_PROGRAMS)
if(PONTIS_CUDA)
  # So that dlopen() finds the module beside libpontis, in the build folder and under any prefix.
  file(RELATIVE_PATH LIB_FROM_BIN ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(graph_trainer graph_predictor graph_bench PROPERTIES INSTALL_RPATH "\$ORIGIN/${LIB_FROM_BIN};\$ORIGIN/../lib")
  # Only in the build folder does it look for NVIDIA's libraries where they were found.
  cmake_path(GET CUBLAS_LT PARENT_PATH cublas)
  cmake_path(GET NCCL PARENT_PATH nccl)
  set_target_properties(pontis_cuda PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${cublas};${nccl}")
  install(TARGETS pontis_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(CODE "cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${CMAKE_INSTALL_LIBDIR}\" libpontis_cuda.so OUTPUT_VARIABLE module)
                file(RPATH_REMOVE FILE \"\$ENV{DESTDIR}\${module}\")")
endif()
install(TARGETS ${programs})
pontis_install_arrow(${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_DOCDIR}/arrow)
# hnswlib is compiled into the programs that search.
install(FILES ${HNSWLIB}/../share/doc/libhnswlib-dev/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}/hnswlib OPTIONAL)
install(TARGETS pontis pontis_tables EXPORT pontis-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY client/include/pontis tools/update/include/pontis TYPE INCLUDE)

# libpontis is shared, so its users need none of its dependencies and the targets are the whole package.
install(EXPORT pontis-targets NAMESPACE pontis:: FILE pontisConfig.cmake DESTINATION ${package})
write_basic_package_version_file(${staged}/pontisConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${staged}/pontisConfigVersion.cmake DESTINATION ${package})

file(RELATIVE_PATH PREFIX_FROM_PKGCONFIG ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" PREFIX_FROM_PKGCONFIG ${PREFIX_FROM_PKGCONFIG})
file(RELATIVE_PATH LIB_FROM_PREFIX ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH INCLUDE_FROM_PREFIX ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pontis.pc.in ${staged}/pontis.pc @ONLY)
install(FILES ${staged}/pontis.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

file(RELATIVE_PATH DATA_FROM_BIN ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/pontis)
configure_file(tools/demo.sh ${staged}/pontis-demo @ONLY)
install(PROGRAMS ${staged}/pontis-demo TYPE BIN)
install(FILES tools/demo_graph.awk DESTINATION ${data})

get_property(protocols GLOBAL PROPERTY PONTIS_PROTOCOLS)
install(FILES ${protocols} DESTINATION ${data}/proto)

# Modes are stated, since those of a checkout depend on its owner's umask.
set(executable OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(sources_only PATTERN __pycache__ EXCLUDE PATTERN *.sh PERMISSIONS ${executable})
install(DIRECTORY conf DESTINATION ${data} ${sources_only})
install(DIRECTORY tools/spark DESTINATION ${data} ${sources_only})
install(FILES README.md TYPE DOC)
install(DIRECTORY docs tools/examples TYPE DOC ${sources_only})
include(cmake/man.cmake)
