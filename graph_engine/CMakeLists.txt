pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pontis_library(pt_format format/*.c)
target_link_libraries(pt_format PUBLIC pt_sampler PkgConfig::XXHASH)

find_library(METIS_LIBRARY metis REQUIRED)
pontis_library(pt_build build/*.c)
target_link_libraries(pt_build PUBLIC pt_format ${METIS_LIBRARY})

pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
pontis_library(pt_engine updates/*.c filters/*.c queries/*.c server/*.c)
pontis_protocol(pt_engine graph_engine/server/pontis.proto)
pkg_check_modules(RDKAFKA REQUIRED rdkafka>=2.0) # only its header: it is loaded when a log needs it
target_include_directories(pt_engine SYSTEM PUBLIC ${RDKAFKA_INCLUDEDIR})
target_link_libraries(pt_engine PUBLIC pt_format pt_network ${CMAKE_DL_LIBS} PRIVATE PkgConfig::CRYPTO)

pontis_program(graph_server graph_server_main.c pt_engine pt_monitor)
