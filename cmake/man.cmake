# A manual page for each program, which help2man makes from its --help. Without help2man there are none.
find_program(HELP2MAN help2man)
if(NOT HELP2MAN OR CMAKE_CROSSCOMPILING)
  message(WARNING "No manual pages: they need help2man, and programs that run on this machine")
  return()
endif()

set(summary_graph_partition "import tables and arrays as a graph")
set(summary_graph_update "add, change and remove the nodes and edges of a graph")
set(summary_graph_query "ask a graph questions")
set(summary_graph_trainer "train, score and export a model of a graph")
set(summary_graph_predictor "predict for new pairs of nodes")
set(summary_graph_cluster "run a whole cluster on one machine")
set(summary_graph_server "serve one shard of a graph")
set(summary_graph_ps "hold a share of a training job's variables")
set(summary_graph_bench "time sampling and training")
set(summary_pontis-demo "train on a small graph and print the score")

set(pages)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/man)
foreach(program ${programs} pontis-demo)
  set(page ${PROJECT_BINARY_DIR}/man/${program}.1)
  set(path ${staged}/${program})
  if(TARGET ${program})
    set(path $<TARGET_FILE:${program}>)
  endif()
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${HELP2MAN} --no-info --name=${summary_${program}} --version-string=${PROJECT_VERSION}
            "--source=Pontis ${PROJECT_VERSION}" --include=${CMAKE_CURRENT_LIST_DIR}/man.h2m --output=${page} ${path}
    DEPENDS ${path} ${CMAKE_CURRENT_LIST_DIR}/man.h2m
    VERBATIM)
  list(APPEND pages ${page})
endforeach()
add_custom_target(man ALL DEPENDS ${pages})
install(FILES ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
