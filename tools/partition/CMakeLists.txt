pkg_check_modules(PARTITION_LIBRARIES REQUIRED IMPORTED_TARGET libarchive zlib libutf8proc)
pontis_library(pt_partition *.c sources/*.c schema/*.c tables/*.c importers/*.c)
target_link_libraries(pt_partition PUBLIC pt_build pt_client PkgConfig::PARTITION_LIBRARIES)
pontis_program(graph_partition graph_partition_main.c pt_partition)
