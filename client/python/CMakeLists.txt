# What the wheel holds besides Python, laid out as a build folder is. A wheel cannot hold symbolic links.
install(PROGRAMS $<TARGET_FILE:pontis> DESTINATION pontis/lib RENAME libpontis.so COMPONENT python)
install(DIRECTORY ../include DESTINATION pontis COMPONENT python) # cffi reads the header at import
install(TARGETS graph_partition graph_update RUNTIME DESTINATION pontis/bin COMPONENT python)
pontis_install_arrow(pontis/bin ${SKBUILD_METADATA_DIR}/licenses/arrow COMPONENT python)
