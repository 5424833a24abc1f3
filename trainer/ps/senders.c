#include "trainer/ps/senders.h"

#include "common/base/clock.h"

#define MAX_HOLD_SECONDS 2.0
#define SECONDS_TO_STRAGGLE 1.0 /* a push that is this late holds nobody up: the cut is tried again */
#define SECONDS_TO_BE_DEAD 5.0  /* and after this it is no longer waited for */
#define MANY_SENDERS 8192       /* more than a job has. Beyond that the idle ones are forgotten */
#define IDLE_SECONDS 3600.0

typedef struct {
    uint64_t incarnation, sequence;
} serial;

typedef struct {
    uint64_t number;
    serial write, push;
} sender_facts;

typedef struct {
    sender_facts is;
    pt_buffer reply; /* to that write, packed */
    double wrote_at, pushed_at;
    serial allowed; /* by the cut under way */
} sender;

static bool is_before(serial a, serial b) {
    return a.incarnation != b.incarnation ? a.incarnation < b.incarnation : a.sequence < b.sequence;
}

static serial serial_of(const Pontis__Ps__Request *request) {
    return (serial){request->worker_incarnation, request->sequence};
}

static size_t count_of(const pt_senders *senders) {
    return senders->list.size / sizeof(sender);
}

static size_t place_of(const pt_senders *senders, uint64_t number) {
    size_t low = 0;
    for (size_t high = count_of(senders); low < high;) {
        const size_t middle = (low + high) / 2;
        if (((const sender *)senders->list.data)[middle].is.number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static sender *find(const pt_senders *senders, uint64_t number) {
    const size_t place = place_of(senders, number);
    sender *list = senders->list.data;
    return place < count_of(senders) && list[place].is.number == number ? &list[place] : NULL;
}

static void forget_idle(pt_senders *senders) {
    sender *list = senders->list.data;
    const double now = pt_now();
    size_t kept = 0;
    for (size_t i = 0; i < count_of(senders); i++)
        if (now - list[i].wrote_at > IDLE_SECONDS)
            pt_buffer_free(&list[i].reply);
        else
            list[kept++] = list[i];
    senders->list.size = kept * sizeof *list;
}

static pontis_error *find_or_add(pt_senders *senders, uint64_t number, sender **out) {
    *out = find(senders, number);
    if (*out) return NULL;
    if (count_of(senders) >= MANY_SENDERS) forget_idle(senders);
    const size_t place = place_of(senders, number), count = count_of(senders);
    pontis_error *err = pt_buffer_resize(&senders->list, count + 1, sizeof(sender));
    if (err) return err;
    *out = (sender *)senders->list.data + place;
    memmove(*out + 1, *out, (count - place) * sizeof(sender));
    **out = (sender){.is.number = number, .wrote_at = pt_now()};
    return NULL;
}

void pt_senders_free(pt_senders *senders) {
    for (size_t i = 0; i < count_of(senders); i++) pt_buffer_free(&((sender *)senders->list.data)[i].reply);
    pt_buffer_free(&senders->list);
    *senders = (pt_senders){0};
}

static void *allocate(void *arena, size_t bytes) {
    return pt_arena_alloc(arena, bytes, 1);
}

static void leave(void *arena, void *memory) {
    (void)arena, (void)memory;
}

/* A client has one call open at a time, so its last reply is enough. */
pontis_error *pt_senders_answer_repeat(const pt_senders *senders, pt_ps_call *call, bool *is_repeat) {
    const serial asked = serial_of(call->request);
    const sender *known = find(senders, call->request->worker);
    *is_repeat = false;
    if (!asked.sequence || (known && is_before(asked, known->is.write)))
        return PT_ERROR(PT_EINVAL, "the sequence number %" PRIu64 " is out of date", asked.sequence);
    if (!known || is_before(known->is.write, asked)) return NULL;
    ProtobufCAllocator allocator = {allocate, leave, &call->memory};
    const Pontis__Ps__Reply *reply =
        pontis__ps__reply__unpack(&allocator, known->reply.size, known->reply.data);
    if (!reply) return pt_out_of_memory();
    call->reply = *reply;
    *is_repeat = true;
    return NULL;
}

pontis_error *pt_senders_note(pt_senders *senders, const pt_ps_call *call, bool is_push) {
    sender *own = NULL;
    pontis_error *err = find_or_add(senders, call->request->worker, &own);
    if (!err) err = pt_buffer_resize(&own->reply, pontis__ps__reply__get_packed_size(&call->reply), 1);
    if (err) return err;
    pontis__ps__reply__pack(&call->reply, own->reply.data);
    own->is.write = serial_of(call->request);
    own->wrote_at = pt_now();
    if (is_push) own->is.push = own->is.write;
    if (is_push) own->pushed_at = own->wrote_at;
    return NULL;
}

pontis_error *pt_senders_begin_cut(pt_senders *senders, pt_ps_call *call) {
    const double now = pt_now();
    sender *list = senders->list.data;
    Pontis__Ps__Mark *marks = pt_arena_alloc(&call->memory, count_of(senders), sizeof *marks);
    call->reply.marks = pt_arena_alloc(&call->memory, count_of(senders), sizeof(Pontis__Ps__Mark *));
    if (!marks || !call->reply.marks) return pt_out_of_memory();
    senders->cut = call->request->cut;
    senders->held_until = now + PT_MIN(call->request->hold_seconds, MAX_HOLD_SECONDS);
    for (size_t i = 0; i < count_of(senders); i++) {
        list[i].allowed = (serial){0};
        if (!list[i].pushed_at || now - list[i].pushed_at > SECONDS_TO_BE_DEAD) continue;
        Pontis__Ps__Mark *mark = call->reply.marks[call->reply.n_marks++] = &marks[i];
        pontis__ps__mark__init(mark);
        mark->worker = list[i].is.number;
        mark->incarnation = list[i].is.push.incarnation;
        mark->sequence = list[i].is.push.sequence;
        mark->age_seconds = now - list[i].pushed_at;
    }
    return NULL;
}

bool pt_senders_holds_back(const pt_senders *senders, const Pontis__Ps__Request *push) {
    if (!senders->cut || pt_now() >= senders->held_until) return false;
    const sender *known = find(senders, push->worker);
    return !known || is_before(known->allowed, serial_of(push));
}

bool pt_senders_reach_cut(pt_senders *senders, pt_ps_call *call, pontis_error **err) {
    const Pontis__Ps__Request *request = call->request;
    Pontis__Ps__Reply *reply = &call->reply;
    reply->is_gone = request->cut != senders->cut || !(pt_now() < senders->held_until);
    bool lags = false;
    for (size_t i = 0; !reply->is_gone && i < request->n_marks; i++) {
        const Pontis__Ps__Mark *mark = request->marks[i];
        sender *own = NULL;
        *err = find_or_add(senders, mark->worker, &own);
        if (*err) return false;
        own->allowed = (serial){mark->incarnation, mark->sequence};
        if (!is_before(own->is.push, own->allowed)) continue;
        lags = true;
        reply->is_gone = reply->has_straggler = mark->age_seconds > SECONDS_TO_STRAGGLE;
    }
    reply->not_yet = lags && !reply->is_gone;
    if (!reply->not_yet && request->cut == senders->cut) senders->cut = 0;
    return !lags && !reply->is_gone;
}

void pt_senders_summarize(const pt_senders *senders, pt_buffer *summary, pontis_error **err) {
    const size_t count = count_of(senders);
    pt_summary_put(summary, &count, sizeof count, err);
    for (size_t i = 0; i < count; i++) {
        const sender *own = (const sender *)senders->list.data + i;
        pt_summary_put(summary, &own->is, sizeof own->is, err);
        pt_summary_put(summary, own->reply.data, own->reply.size, err);
    }
}

void pt_senders_restore(pt_senders *senders, pt_string_view *summary, pontis_error **err) {
    size_t count = 0;
    pt_summary_take(summary, &count, sizeof count, err);
    for (size_t i = 0; !*err && i < count; i++) {
        sender_facts facts = {0};
        sender *own = NULL;
        pt_summary_take(summary, &facts, sizeof facts, err);
        if (!*err) *err = find_or_add(senders, facts.number, &own);
        if (*err) return;
        own->is = facts;
        pt_summary_take_items(summary, 1, &own->reply, err);
    }
}
