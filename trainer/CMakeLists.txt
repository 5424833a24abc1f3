pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# What libpontis shares with the trainer. It must not come to need MPI.
pontis_library(pt_snapshot variables/snapshot.c)
target_link_libraries(pt_snapshot PUBLIC pt_common)
set(ps_core ps/machine.c ps/ps_client.c ps/slice_map.c)
pontis_library(pt_ps_core ${ps_core})
pontis_protocol(pt_ps_core trainer/ps/pontis_ps.proto)
target_link_libraries(pt_ps_core PUBLIC pt_snapshot pt_network)

# Users' tables. Without fused multiply-adds, so that two replicas agree on any CPUs.
pontis_library(pt_named_tables tables/*.c)
target_link_libraries(pt_named_tables PUBLIC pt_ps_core pt_client PRIVATE PkgConfig::XXHASH)
target_compile_options(pt_named_tables PRIVATE -fno-math-errno -fno-trapping-math)
target_sources(pontis PRIVATE $<TARGET_OBJECTS:pt_named_tables>)
target_link_libraries(pontis PRIVATE pt_ps_core PkgConfig::XXHASH)

# The arithmetic, which knows nothing of graphs or servers.
pontis_library(pt_nn nn/*.c nn/cpu/*.c nn/cuda/*.c variables/*.c EXCEPT variables/snapshot.c)
target_link_libraries(pt_nn PUBLIC pt_snapshot pt_sampler PRIVATE PkgConfig::XXHASH ${CMAKE_DL_LIBS})
# The first fuses multiplications with additions where the CPU can. The other two let loops be vectorised.
target_compile_options(pt_nn PRIVATE -ffp-contract=fast -fno-math-errno -fno-trapping-math)
# Their loops are laid out by hand, and need the optimizer in any build.
set_source_files_properties(nn/cpu/matmul.c nn/cpu/gated_product.c PROPERTIES COMPILE_OPTIONS -O2)

# Optional: without it, --collective is refused.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  target_compile_definitions(pt_nn PRIVATE PT_WITH_MPI)
  target_link_libraries(pt_nn PRIVATE MPI::MPI_C)
endif()

# Nearest neighbours. hnswlib is C++ headers, so only the programs that search are linked with this.
find_path(HNSWLIB hnswlib/hnswlib.h REQUIRED)
pontis_library(pt_search search/*.c search/*.cc)
target_link_libraries(pt_search PUBLIC pt_nn PRIVATE PkgConfig::XXHASH)
target_include_directories(pt_search SYSTEM PRIVATE ${HNSWLIB})
target_compile_options(pt_search PRIVATE -ffp-contract=fast)
set_target_properties(pt_search PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
# hnswlib copies empty lists from NULL, and its threads share a random generator whose draws are not used here.
set_source_files_properties(search/hnsw.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=undefined,thread)

pontis_library(pt_trainer options/*.c ps/*.c inputs/*.c batches/*.c models/*.c tasks/*.c checkpoint/*.c job/*.c
               export/*.c loop/*.c EXCEPT ${ps_core})
target_link_libraries(pt_trainer PUBLIC pt_nn pt_named_tables PRIVATE PkgConfig::XXHASH)
pontis_program(graph_trainer graph_trainer_main.c pt_trainer)
pontis_program(graph_ps graph_ps_main.c pt_trainer pt_monitor)

pontis_library(pt_serving serving/*.c serving/*.cc)
target_compile_features(pt_serving PRIVATE cxx_std_17)
target_link_libraries(pt_serving PUBLIC pt_trainer pt_search pt_http PRIVATE PkgConfig::XXHASH)

if(PONTIS_CUDA)
  add_subdirectory(nn/cuda/module)
endif()
