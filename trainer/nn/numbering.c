#include "trainer/nn/numbering.h"

#include "sampler/random.h"

pt_numbering pt_numbering_new(pt_tape *tape, size_t most) {
    if (most >= UINT32_MAX) {
        pt_tape_fail(tape, PT_ERROR(PT_ELIMIT, "a batch needs %zu rows: lower --batch_size", most));
        return (pt_numbering){0};
    }
    size_t size = 2;
    while (size < 2 * most) size *= 2;
    uint64_t *keys = pt_tape_alloc(tape, most, sizeof *keys);
    uint32_t *slots = pt_tape_zeros(tape, size, sizeof *slots);
    return (pt_numbering){.keys = keys, .slots = slots, .mask = size - 1};
}

uint32_t pt_number_of(pt_numbering *numbering, uint64_t key) {
    size_t at = pt_mix(key) & numbering->mask;
    for (; numbering->slots[at]; at = (at + 1) & numbering->mask)
        if (numbering->keys[numbering->slots[at] - 1] == key) return numbering->slots[at] - 1;
    numbering->keys[numbering->count++] = key;
    numbering->slots[at] = (uint32_t)numbering->count;
    return numbering->slots[at] - 1;
}
