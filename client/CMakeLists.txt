pontis_library(pt_client *.c)
target_include_directories(pt_client PUBLIC include)
target_link_libraries(pt_client PUBLIC pt_format)
