pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pontis_library(pt_common *.c)
target_link_libraries(pt_common PUBLIC PkgConfig::YAJL Threads::Threads m)

# The only code that includes gRPC or ZooKeeper.
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_library(ZOOKEEPER zookeeper_mt REQUIRED)
pontis_library(pt_network rpc/*.c registry/*.c)
target_compile_definitions(pt_network PRIVATE THREADED)
target_link_libraries(pt_network PUBLIC pt_common PkgConfig::PROTOBUF_C PRIVATE PkgConfig::GRPC ${ZOOKEEPER})
