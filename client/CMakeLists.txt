pontis_library(pt_client core/*.c remote/*.c queries/*.c blocks/*.c)
target_include_directories(pt_client PUBLIC include)
target_link_libraries(pt_client PUBLIC pt_engine)

# The same objects for users. Only what PONTIS_API marks is visible.
add_library(pontis SHARED $<TARGET_OBJECTS:pt_client>)
add_library(pontis::pontis ALIAS pontis)
target_include_directories(pontis PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(pontis PRIVATE pt_engine)
target_link_options(pontis PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(pontis PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
