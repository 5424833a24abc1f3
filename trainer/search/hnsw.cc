#include "trainer/search/hnsw.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <stdexcept>
#include <unordered_map>

#ifdef PT_SANITIZED
#define NO_MANUAL_VECTORIZATION // its prefetches read one link past a list, in malloc's padding
#endif
#include <hnswlib/hnswlib.h>

namespace {

constexpr size_t CONSTRUCTION_BREADTH = 100;
constexpr uint32_t ABSENT = UINT32_MAX;

// A point is followed by a tag. Equal points would fill each other's lists and trap a search, so their tags
// set them on a very short line, where each needs two links.
struct tagged_space final : hnswlib::SpaceInterface<float> {
    size_t dim;
    pt_squared_distance *distance;

    tagged_space(size_t values, pt_squared_distance *measure) : dim(values), distance(measure) {
    }
    size_t get_data_size() override {
        return (dim + 1) * sizeof(float);
    }
    hnswlib::DISTFUNC<float> get_dist_func() override {
        return between;
    }
    void *get_dist_func_param() override {
        return this;
    }

    static float between(const void *first, const void *second, const void *context) {
        const auto *space = static_cast<const tagged_space *>(context);
        const auto *a = static_cast<const float *>(first), *b = static_cast<const float *>(second);
        const float square = space->distance(a, b, space->dim);
        return square > 0 ? square : FLT_MIN * std::fabs(a[space->dim] - b[space->dim]);
    }
};

template <typename Work> bool succeeds(Work work) {
    try {
        work();
        return true;
    } catch (...) {
        return false;
    }
}

} // namespace

struct pt_hnsw {
    tagged_space space;
    hnswlib::HierarchicalNSW<float> library;
    std::vector<uint32_t> id_of, row_of; // the library numbers points as its threads come to them

    pt_hnsw(size_t dim, pt_squared_distance *distance)
        : space(dim, distance), library(&space, 1, PT_HNSW_LINKS / 2, CONSTRUCTION_BREADTH) {
        library.mult_ = 0; // it draws no levels of its own
    }
};

pt_hnsw *pt_hnsw_new(size_t dim, pt_squared_distance *distance) {
    pt_hnsw *graph = nullptr;
    succeeds([&] { graph = new pt_hnsw(dim, distance); });
    return graph;
}

void pt_hnsw_free(pt_hnsw *graph) {
    delete graph;
}

bool pt_hnsw_reserve(pt_hnsw *graph, size_t rows) {
    return rows <= graph->id_of.size() || succeeds([&] {
               graph->library.resizeIndex(rows);
               graph->row_of.resize(rows);
               graph->id_of.resize(rows, ABSENT);
           });
}

bool pt_hnsw_put(pt_hnsw *graph, uint32_t row, const float *point) {
    return succeeds([&] {
        std::vector<float> tagged(graph->space.dim + 1, static_cast<float>(row * 0x9e3779b1U >> 8));
        std::copy_n(point, graph->space.dim, tagged.begin());
        uint32_t &id = graph->id_of[row];
        // Linking its old neighbours anew as well would cost ten times as much.
        if (id != ABSENT) return graph->library.updatePoint(tagged.data(), id, 0);
        id = graph->library.addPoint(tagged.data(), row, static_cast<int>(pt_hnsw_levels_of(row)) - 1);
        graph->row_of[id] = row;
    });
}

const float *pt_hnsw_point(const pt_hnsw *graph, uint32_t row) {
    return reinterpret_cast<const float *>(graph->library.getDataByInternalId(graph->id_of[row]));
}

pt_hnsw_links pt_hnsw_links_of(const pt_hnsw *graph, uint32_t row, size_t level) {
    auto *list = graph->library.get_linklist_at_level(graph->id_of[row], static_cast<int>(level));
    const size_t count = graph->library.getListCount(list);
    pt_hnsw_links links;
    for (size_t i = 0; i < PT_HNSW_LINKS; i++) links.to[i] = i < count ? graph->row_of[list[1 + i]] : row;
    return links;
}
