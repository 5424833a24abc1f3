# `cpack` in the build folder makes a .deb for the release that it runs on.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Pontis maintainers <maintainers@pontis.invalid>" CACHE STRING "The .deb's maintainer")
set(CPACK_PACKAGE_DESCRIPTION
    "Pontis trains graph neural networks on one machine or on a cluster. This
package has its programs, libpontis with its header, example configuration
and the manual. Run pontis-demo to try it.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_check.cmake ${CMAKE_CURRENT_LIST_DIR}/debian_docs.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# NVIDIA's libraries belong to no package of Debian's, so the user brings them.
list(TRANSFORM PONTIS_CUDA APPEND /lib OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS)
# graph_cluster runs ZooKeeper from these jars, which start no service. https:// stores need the certificates.
# A kafka:// log loads librdkafka.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "zookeeper, libslf4j-java, ca-certificates, librdkafka1 (>= 2.0)")
# CPack's own list would offer Arrow's private libraries to other packages.
file(CONFIGURE OUTPUT debian/shlibs CONTENT "libpontis ${PROJECT_VERSION_MAJOR} pontis (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT debian/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/shlibs ${PROJECT_BINARY_DIR}/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
