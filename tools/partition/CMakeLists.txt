pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pontis_library(pt_partition *.c)
target_link_libraries(pt_partition PUBLIC pt_format PkgConfig::ZLIB)
pontis_program(graph_partition graph_partition_main.c pt_partition)
