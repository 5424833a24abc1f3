#include "client/remote/target_supply.h"

#define MAX_BYTES_HERE ((size_t)16 << 20)
#define MAX_STARTS 4 /* a shard may drop a half-filled set, when many others are in use */

pontis_error *pt_target_supply_fill(pt_target_supply *supply, uint32_t lacking, size_t max_bytes,
                                    pt_request *request) {
    const pt_target_digest *digests = (const pt_target_digest *)request->targets.digests.items;
    const size_t partitions = request->targets.digests.count / PT_TARGET_DIGEST_WORDS;
    if (lacking > partitions)
        return PT_ERROR(PT_EDATA, "a server lacks a partition that the request has not named");
    if (++supply->rounds > MAX_STARTS * partitions)
        return PT_ERROR(
            PT_ELIMIT,
            "a server keeps dropping the nodes that meet the condition: too many others are in use");
    pt_buffer keys = {0};
    pontis_error *err = NULL;
    size_t bytes = 0;
    for (uint32_t p = lacking - 1; !err && p < partitions; p++) {
        bytes += sizeof(uint64_t) + digests[p].word_count * sizeof(pt_subset_word);
        if (keys.size && bytes > max_bytes) break;
        if (digests[p].word_count)
            err = pt_buffer_append(&keys, &(uint64_t){pt_rank_key(p, 0)}, sizeof(uint64_t));
    }
    if (!err)
        err = request->target_source->list(request->target_source, keys.data, keys.size / sizeof(uint64_t),
                                           &supply->members);
    pt_buffer_free(&keys);
    request->targets.members =
        (pt_words){pt_reply_array(&supply->members, PT_ARRAY_VALUES), pt_reply_items(&supply->members)};
    return err;
}

pontis_error *pt_answer_here(const pt_shard *shard, const pt_request *request, pt_shape shape,
                             pt_reply *reply) {
    pontis_error *err = pt_shard_answer(shard, request, shape, PT_ALL, reply);
    if (err || !reply->lacking) return err;
    pt_target_supply supply = {0};
    pt_request supplied = *request;
    while (!err && reply->lacking) {
        err = pt_target_supply_fill(&supply, reply->lacking, MAX_BYTES_HERE, &supplied);
        if (!err) err = pt_shard_answer(shard, &supplied, shape, PT_ALL, reply);
    }
    pt_reply_free(&supply.members);
    return err;
}
