pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pontis_library(pt_format format/*.c)
target_link_libraries(pt_format PUBLIC pt_sampler PkgConfig::XXHASH)

find_program(PROTOC_C protoc-c REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/graph_engine/pontis.pb-c.c ${generated}/graph_engine/pontis.pb-c.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/pontis.proto
  DEPENDS pontis.proto
  VERBATIM)

pontis_library(pt_engine *.c queries/*.c)
target_sources(pt_engine PRIVATE ${generated}/graph_engine/pontis.pb-c.c)
target_include_directories(pt_engine SYSTEM PUBLIC ${generated})
target_link_libraries(pt_engine PUBLIC pt_format pt_network)

pontis_program(graph_server graph_server_main.c pt_engine)
