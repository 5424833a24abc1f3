pontis_library(pt_predictor *.c)
target_link_libraries(pt_predictor PUBLIC pt_serving pt_partition)
pontis_program(graph_predictor graph_predictor_main.c pt_predictor)
