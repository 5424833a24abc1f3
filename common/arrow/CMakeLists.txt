# libpontis_arrow.so, the only code that includes Apache Arrow. Arrow's libraries come from the pyarrow package of
# the wheel's build, or else of tools/setup.sh. They lie beside the module in lib/pontis, where module.c looks.
set(pyarrow ${PONTIS_ARROW})
if(NOT pyarrow)
  set(python ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
  if(SKBUILD)
    set(python ${Python_EXECUTABLE})
  endif()
  execute_process(COMMAND ${python} -c "from importlib.util import find_spec; print(find_spec('pyarrow').origin)"
                  OUTPUT_VARIABLE pyarrow ERROR_QUIET)
  cmake_path(GET pyarrow PARENT_PATH pyarrow)
endif()
cmake_path(ABSOLUTE_PATH pyarrow NORMALIZE)
string(REGEX REPLACE "/$" "" pyarrow ${pyarrow})
# Their names hold Arrow's version, so an upgrade configures the build again.
file(GLOB libraries CONFIGURE_DEPENDS ${pyarrow}/libarrow.so.* ${pyarrow}/libparquet.so.*)
file(GLOB licences CONFIGURE_DEPENDS ${pyarrow}-*.dist-info/licenses/*)
if(NOT libraries OR NOT licences)
  message(FATAL_ERROR "Parquet needs pyarrow as pip installs it: run tools/setup.sh, or set PONTIS_ARROW to its folder")
endif()

set(home ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pontis)
file(MAKE_DIRECTORY ${home})
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  file(CREATE_LINK ${library} ${home}/${name} SYMBOLIC)
endforeach()

file(GLOB wrappers CONFIGURE_DEPENDS *.cc)
add_library(pontis_arrow MODULE ${wrappers})
set_target_properties(pontis_arrow PROPERTIES CXX_STANDARD 20 CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${home}
                      INSTALL_RPATH "\$ORIGIN" BUILD_WITH_INSTALL_RPATH ON ARROW_LICENCES "${licences}")
target_include_directories(pontis_arrow SYSTEM PRIVATE ${pyarrow}/include)
target_link_libraries(pontis_arrow PRIVATE ${libraries})

# For the programs in `bin`. Further arguments go to install().
function(pontis_install_arrow bin licence_folder)
  cmake_path(SET home NORMALIZE ${bin}/../lib/pontis)
  get_target_property(libraries pontis_arrow LINK_LIBRARIES)
  get_target_property(licences pontis_arrow ARROW_LICENCES)
  install(TARGETS pontis_arrow LIBRARY DESTINATION ${home} ${ARGN})
  install(FILES ${libraries} DESTINATION ${home} ${ARGN})
  install(FILES ${licences} DESTINATION ${licence_folder} ${ARGN})
endfunction()
