# What the wheel holds besides Python, laid out as a build folder is. A wheel cannot hold symbolic links.
install(PROGRAMS $<TARGET_FILE:pontis> DESTINATION pontis/lib RENAME libpontis.so COMPONENT python)
install(PROGRAMS $<TARGET_FILE:pontis_tables> DESTINATION pontis/lib RENAME libpontis_tables.so COMPONENT python)
# cffi reads the headers.
install(DIRECTORY ../include ${PROJECT_SOURCE_DIR}/tools/update/include DESTINATION pontis COMPONENT python)
install(TARGETS graph_partition graph_update RUNTIME DESTINATION pontis/bin COMPONENT python)
pontis_install_arrow(pontis/bin ${SKBUILD_METADATA_DIR}/licenses/arrow COMPONENT python)
