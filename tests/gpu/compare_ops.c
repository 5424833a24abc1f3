/* Usage: compare_ops [large]
 * Every op on a device against the CPU, at awkward shapes and in each precision. `large` adds the shapes of
 * real batches, for which cuBLAS and CUB choose other algorithms, and which the mock would take minutes over.
 */

#include "trainer/nn/cuda/comparison.h"

static const struct {
    const char *name;
    pt_comparison shape;
    bool is_large;
} shapes[] = {
    {"no rows", {.rows = 0, .sources = 1, .cols = 3, .outputs = 2, .heads = 2}, false},
    {"no edges", {.rows = 3, .sources = 4, .cols = 4, .outputs = 4, .heads = 1}, false},
    {"one of everything", {.rows = 1, .sources = 1, .hub = 1, .cols = 1, .outputs = 1, .heads = 1}, false},
    {"odd widths", {.rows = 17, .sources = 33, .degree = 6, .cols = 7, .outputs = 5, .heads = 3}, false},
    {"whole quads", {.rows = 16, .sources = 64, .degree = 9, .cols = 36, .outputs = 32, .heads = 2}, false},
    {"wider than a block",
     {.rows = 4, .sources = 5, .degree = 3, .cols = 1029, .outputs = 259, .heads = 2},
     false},
    {"many heads", {.rows = 4, .sources = 9, .degree = 4, .cols = 3, .outputs = 2, .heads = 260}, false},
    {"hubs and strips",
     {.rows = 273, .sources = 300, .degree = 3, .hub = 400, .cols = 4, .outputs = 3, .heads = 2},
     false},
    {"a batch",
     {.rows = 12345, .sources = 40001, .degree = 12, .hub = 3000, .cols = 100, .outputs = 64, .heads = 2},
     true},
    {"an odd batch",
     {.rows = 2047, .sources = 9999, .degree = 70, .hub = 100, .cols = 257, .outputs = 47, .heads = 3},
     true},
};

static const char *const precisions[] = {"float32", "tf32", "bfloat16"};
/* A narrow precision that is no less exact than this has not been used. */
static const double least_worst[] = {0, 2e-5, 3e-4};

static bool holds(pontis_error *err, const char *precision, const char *shape, pt_input_way way) {
    if (err) printf("FAILED in %s, %s, input way %d: %s\n", precision, shape, way, err->message);
    pt_error_free(err);
    return !err;
}

static bool compare_all(pt_device *device, pt_precision precision, bool with_large) {
    bool ok = true;
    double worst = 0;
    for (size_t i = 0; i < PT_COUNT(shapes); i++)
        for (pt_input_way way = 0; way < PT_INPUT_WAYS && (with_large || !shapes[i].is_large); way++) {
            /* The ways differ only outside the products. */
            if (precision != PT_FLOAT32 && way != i % PT_INPUT_WAYS) continue;
            pt_comparison shape = shapes[i].shape;
            shape.way = way;
            double apart = 0;
            ok &=
                holds(pt_device_compare(device, &shape, &apart), precisions[precision], shapes[i].name, way);
            worst = fmax(worst, apart);
        }
    printf("%s in %s differs from the CPU by at most %.1e\n", pt_device_name(device), precisions[precision],
           worst);
    /* cuBLAS may leave small products in float32. */
    const bool is_too_exact = with_large && worst < least_worst[precision];
    if (is_too_exact) printf("FAILED: that is too exact for %s\n", precisions[precision]);
    return ok && !is_too_exact;
}

int main(int argc, char **argv) {
    const bool with_large = argc > 1 && !strcmp(argv[1], "large");
    bool ok = true;
    for (pt_precision precision = 0; precision < PT_COUNT(precisions); precision++) {
        pt_device *device = NULL;
        pontis_error *err =
            pt_device_open(&(pt_device_request){.precision = precision, .timeout = 120}, &device);
        ok &= holds(err, precisions[precision], "opening", 0) && compare_all(device, precision, with_large);
        pt_device_close(device);
    }
    return !ok;
}
