pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pkg_check_modules(STORE REQUIRED IMPORTED_TARGET libcurl>=7.85 expat)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
pontis_library(pt_common base/*.c io/*.c io/object_store/*.c sort/*.c json/*.c arrow/*.c cli/*.c net/address.c)
target_link_libraries(pt_common PUBLIC PkgConfig::YAJL Threads::Threads m ${CMAKE_DL_LIBS} PRIVATE PkgConfig::STORE PkgConfig::CRYPTO)

# The only code that includes gRPC or ZooKeeper.
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_library(ZOOKEEPER zookeeper_mt REQUIRED)
pontis_library(pt_network net/rpc/*.c net/registry/*.c net/security/*.c)
pontis_protocol(pt_network common/net/rpc/health.proto)
pontis_protocol(pt_network common/net/rpc/status.proto)
target_compile_definitions(pt_network PRIVATE THREADED)
target_link_libraries(pt_network PUBLIC pt_common PkgConfig::PROTOBUF_C
                      PRIVATE PkgConfig::GRPC PkgConfig::CRYPTO ${ZOOKEEPER})

# Only the servers' programs speak HTTP.
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pontis_library(pt_monitor net/monitor/*.c)
target_link_libraries(pt_monitor PUBLIC pt_network PRIVATE PkgConfig::MICROHTTPD)
pkg_check_modules(GNUTLS REQUIRED IMPORTED_TARGET gnutls) # libmicrohttpd's TLS
pontis_library(pt_http net/http/*.c)
target_link_libraries(pt_http PUBLIC pt_monitor PRIVATE PkgConfig::MICROHTTPD PkgConfig::GNUTLS)

add_subdirectory(arrow)
