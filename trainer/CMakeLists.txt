pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)

# The arithmetic, which knows nothing of graphs or servers.
pontis_library(pt_nn nn/*.c variables/*.c models/*.c)
target_link_libraries(pt_nn PUBLIC pt_common PRIVATE PkgConfig::OPENBLAS)
# The BLAS already rounds differently from one CPU to the next. The other two let loops be vectorised.
target_compile_options(pt_nn PRIVATE -ffp-contract=fast -fno-math-errno -fno-trapping-math)
