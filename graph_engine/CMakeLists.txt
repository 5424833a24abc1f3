pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pontis_library(pt_format format/*.c)
target_link_libraries(pt_format PUBLIC pt_sampler PkgConfig::XXHASH)
