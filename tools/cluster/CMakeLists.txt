pontis_library(pt_cluster *.c)
target_link_libraries(pt_cluster PUBLIC pt_common)
pontis_program(graph_cluster graph_cluster_main.c pt_cluster)
