pontis_library(pt_update *.c)
target_include_directories(pt_update PUBLIC include ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(pt_update PUBLIC pt_partition)
pontis_program(graph_update graph_update_main.c pt_update pt_client)

# The same objects for users. They reach the graph through libpontis, which lies beside them.
add_library(pontis_tables SHARED $<TARGET_OBJECTS:pt_update>)
add_library(pontis::pontis_tables ALIAS pontis_tables)
target_include_directories(pontis_tables PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(pontis_tables PUBLIC pontis PRIVATE pt_partition)
target_link_options(pontis_tables PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/client/exports.map -Wl,--as-needed)
set_target_properties(pontis_tables PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      INSTALL_RPATH "\$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
