# CPack runs this on the staged files: Debian wants a changelog in every package, and it and the manual pages compressed.
set(share "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share")
set(changelog "${share}/doc/pontis/changelog")
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${changelog}" "pontis (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Built from the source tree, whose git log has the changes.

 -- ${CPACK_PACKAGE_CONTACT}  ${now}
")
file(CHMOD "${changelog}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
file(GLOB pages "${share}/man/man1/*.1")
execute_process(COMMAND gzip -9n "${changelog}" ${pages} COMMAND_ERROR_IS_FATAL ANY)

set(overrides "${share}/lintian/overrides/pontis")
file(WRITE "${overrides}" "# Debian has no Apache Arrow. These are Apache's own builds, unchanged.
pontis: embedded-library * [usr/lib/pontis/libarrow.so.*]
pontis: unstripped-binary-or-object [usr/lib/pontis/libarrow.so.*]
pontis: unstripped-binary-or-object [usr/lib/pontis/libparquet.so.*]
")
file(CHMOD "${overrides}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
file(CHMOD "${share}/lintian" "${share}/lintian/overrides" PERMISSIONS ${CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
