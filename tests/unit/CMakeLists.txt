pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Builds each test_*.c below a folder into its own program, linked with the given libraries.
# trainer/nn/test_ops.c becomes the test trainer_nn_test_ops.
function(pontis_unit_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/test_*.c)
  foreach(source ${sources})
    string(REGEX REPLACE "\\.c$" "" name ${source})
    string(REPLACE / _ name ${name})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${ARGN} PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
    if(PONTIS_SANITIZE STREQUAL thread) # which is far slower still
      set_tests_properties(${name} PROPERTIES TIMEOUT 1200)
    endif()
  endforeach()
endfunction()

pontis_unit_tests(common pt_network)
pontis_unit_tests(sampler pt_sampler)
pontis_unit_tests(graph_engine pt_engine)
pontis_unit_tests(client pt_client)
pontis_unit_tests(trainer pt_trainer)
pontis_unit_tests(tools pt_partition)

target_link_libraries(trainer_search_test_vector_index PRIVATE pt_search)
target_compile_definitions(trainer_models_test_pyg
                           PRIVATE PYG_FIXTURE="${CMAKE_CURRENT_SOURCE_DIR}/trainer/models/pyg_fixture.json")
foreach(name trainer_tasks_test_link_batches client_queries_test_overlay)
  target_compile_definitions(${name} PRIVATE GRAPH_PARTITION="$<TARGET_FILE:graph_partition>")
  add_dependencies(${name} graph_partition)
endforeach()

# All headers in one file, which compiles only while each name has one meaning.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/common/*.h ${PROJECT_SOURCE_DIR}/sampler/*.h ${PROJECT_SOURCE_DIR}/graph_engine/*.h
     ${PROJECT_SOURCE_DIR}/client/*.h ${PROJECT_SOURCE_DIR}/trainer/*.h ${PROJECT_SOURCE_DIR}/tools/*.h)
list(FILTER headers EXCLUDE REGEX "/cuda/module/") # these need NVIDIA's compiler
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
file(GENERATE OUTPUT all_headers.c CONTENT "$<JOIN:${headers},>")
add_library(all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.c)
target_link_libraries(all_headers PRIVATE pt_trainer pt_partition)
