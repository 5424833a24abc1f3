cmake_minimum_required(VERSION 3.22)
project(pontis VERSION 0.1.0 DESCRIPTION "Graph-learning engine" LANGUAGES C CXX)

option(PONTIS_WERROR "Treat compiler warnings as errors" OFF)
if(SKBUILD) # a Python wheel is being built
  option(PONTIS_TESTS "Build the unit tests" OFF)
else()
  option(PONTIS_TESTS "Build the unit tests" ON)
endif()
option(PONTIS_FUZZ "Link the fuzz targets with libFuzzer, under ASan and UBSan; needs clang" OFF)
set(PONTIS_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(PONTIS_CUDA "" CACHE STRING "The folders of CUDA 13 and NCCL, to build the module for --device cuda")
set(PONTIS_ARROW "" CACHE PATH "The folder of another pyarrow than that of tools/setup.sh, for Parquet")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE PONTIS_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wvla "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# A fused multiply-add rounds differently, and a sample must not depend on the CPU.
add_compile_options(-ffp-contract=off)
if(PONTIS_WERROR)
  add_compile_options(-Werror)
endif()
if(PONTIS_FUZZ)
  set(PONTIS_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(PONTIS_SANITIZE)
  add_compile_options(-fsanitize=${PONTIS_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # Instrumented code gains little from more, and takes twice as long to compile.
  add_compile_options(-O1 -g1)
  add_compile_definitions(PT_SANITIZED)
  add_link_options(-fsanitize=${PONTIS_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)

# A static library of every C file that matches the patterns, less the programs' *_main.c and the files after EXCEPT.
function(pontis_library name)
  cmake_parse_arguments(arg "" "" EXCEPT ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${arg_UNPARSED_ARGUMENTS})
  list(TRANSFORM arg_EXCEPT PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(REMOVE_ITEM sources ${arg_EXCEPT})
  list(FILTER sources EXCLUDE REGEX "_main\\.c$")
  add_library(${name} STATIC ${sources})
endfunction()

# Only programs get jemalloc: it cannot be loaded by dlopen(), and the sanitizers bring their own malloc.
function(pontis_program name main)
  add_executable(${name} ${main})
  set_property(GLOBAL APPEND PROPERTY PONTIS_PROGRAMS ${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
  # The run path that CMake makes for the build folder has an empty entry, which means the current directory.
  set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  if(NOT PONTIS_SANITIZE)
    target_link_libraries(${name} PRIVATE -Wl,--no-as-needed PkgConfig::JEMALLOC -Wl,--as-needed)
  endif()
endfunction()

find_program(PROTOC_C protoc-c REQUIRED)

# Adds the C code for a .proto file, given from the top of the tree, to a library.
function(pontis_protocol library proto)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  string(REPLACE .proto .pb-c stem ${generated}/${proto})
  add_custom_command(
    OUTPUT ${stem}.c ${stem}.h
    COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
    COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${proto}
    DEPENDS ${PROJECT_SOURCE_DIR}/${proto}
    VERBATIM)
  set_property(GLOBAL APPEND PROPERTY PONTIS_PROTOCOLS ${PROJECT_SOURCE_DIR}/${proto})
  target_sources(${library} PRIVATE ${stem}.c)
  target_include_directories(${library} SYSTEM PUBLIC ${generated})
endfunction()

add_subdirectory(common)
add_subdirectory(sampler)
add_subdirectory(graph_engine)
add_subdirectory(client)
add_subdirectory(trainer)
add_subdirectory(tools)
if(PONTIS_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/gpu)
endif()
if(SKBUILD)
  add_subdirectory(client/python)
else()
  include(cmake/install.cmake)
  include(cmake/package.cmake)
endif()
