pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET yajl)
pontis_library(pt_common *.c)
target_link_libraries(pt_common PUBLIC PkgConfig::YAJL Threads::Threads m)
