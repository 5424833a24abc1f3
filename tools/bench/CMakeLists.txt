pontis_library(pt_bench *.c)
target_link_libraries(pt_bench PUBLIC pt_trainer)
pontis_program(graph_bench graph_bench_main.c pt_bench)
