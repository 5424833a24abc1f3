/* The first byte says which of a graph's arrays the rest is. */
#include "tests/fuzz/import.h"

#define FOUR_BYTES(shape)                                                                                    \
    "\x93NUMPY\x01\x00\x37\x00{'descr':'|u1','fortran_order':False,'shape':" shape ",  }\n\0\1\2\3"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char edges[] = FOUR_BYTES("(2,2)"), features[] = FOUR_BYTES("(4,1)");
    static const char *const names[] = {"in/edge_index.npy", "in/edge_weight.npy", "in/x.npy",
                                        "in/y.npy",          "in/train_idx.npy",   "in/val_mask.npy"};
    if (!size) return 0;
    pt_fuzz_remove("in");
    pt_fuzz_file("in/edge_index.npy", edges, sizeof edges - 1);
    pt_fuzz_file("in/x.npy", features, sizeof features - 1);
    pt_fuzz_file(names[data[0] % 8 % PT_COUNT(names)], data + 1, size - 1);
    pt_partition_settings settings = pt_fuzz_settings();
    settings.numpy = pt_fuzz_path("in");
    settings.build.skip_bad_rows = data[0] & 8;
    pt_fuzz_import(&settings);
    return 0;
}
