pontis_library(pt_sampler *.c)
target_link_libraries(pt_sampler PUBLIC pt_common)
