#include "common/net/rpc/message.h"

#include <grpc/byte_buffer.h>
#include <openssl/crypto.h>
#include <pthread.h>

#include "common/base/pool.h"
#include "common/base/text.h"

/* protobuf-c packs 2 GiB without complaint, but cannot unpack it. */
#define MAX_MESSAGE ((size_t)1 << 30)
#define STAGED_BYTES 4096 /* a longer array gets a slice of its own */
#define STRUCT_BYTES 4096
/* Two bytes of a message can unpack into a hundred. Ours need little more than their own size. */
#define OVERFLOW_ALLOWANCE ((size_t)32 << 20)
#define BYTES_OF_A_PART 256 /* what its reader may need for one that is left in place */
#define MAX_KEPT ((size_t)20 << 20)
#define ABOVE_ERRORS 3

static const struct {
    pt_code code;
    grpc_status_code status;
} statuses[] = {
    {PT_EINVAL, GRPC_STATUS_INVALID_ARGUMENT},
    {PT_ENOTFOUND, GRPC_STATUS_NOT_FOUND},
    {PT_ERANGE, GRPC_STATUS_OUT_OF_RANGE},
    {PT_ELIMIT, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {PT_EDATA, GRPC_STATUS_DATA_LOSS},
    {PT_ETIMEOUT, GRPC_STATUS_DEADLINE_EXCEEDED},
    {PT_EMISMATCH, GRPC_STATUS_FAILED_PRECONDITION},
    {PT_EUNSUPPORTED, GRPC_STATUS_UNIMPLEMENTED},
};

/* Any other failure is the server's own, such as its memory running out, so another may do better. */
grpc_status_code pt_rpc_status_of(pt_code code) {
    for (size_t i = 0; i < PT_COUNT(statuses); i++)
        if (statuses[i].code == code) return statuses[i].status;
    return GRPC_STATUS_UNAVAILABLE;
}

pt_code pt_rpc_code_of(grpc_status_code status) {
    for (size_t i = 0; i < PT_COUNT(statuses); i++)
        if (statuses[i].status == status) return statuses[i].code;
    return PT_EUNAVAILABLE;
}

/* gRPC's threads cannot be joined, so OpenSSL's exit handler would free what they still use. Only the first
 * use of OpenSSL in a process can decline that handler, hence a constructor. */
__attribute__((constructor)) static void keep_openssl_at_exit(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

/* Weak, because later versions of gRPC no longer have it. */
void pt_set_grpc_verbosity(int lowest) __asm__("gpr_set_log_verbosity") __attribute__((weak));

static void start_library(void) {
    /* Its failures reach us as errors, so it need not print them unless the user asks. */
    if (pt_set_grpc_verbosity && !getenv("GRPC_VERBOSITY")) pt_set_grpc_verbosity(ABOVE_ERRORS);
    const sigset_t mask = pt_block_signals();
    grpc_init();
    pt_restore_signals(&mask);
}

void pt_rpc_start_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
}

grpc_arg pt_rpc_argument(const char *name, int value) {
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = (char *)name, .value.integer = value};
}

gpr_timespec pt_rpc_after(double seconds) {
    const int64_t micros = (int64_t)(PT_MIN(PT_MAX(seconds, 0), 1e9) * 1e6);
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_micros(micros, GPR_TIMESPAN));
}

const grpc_slice *pt_rpc_find_metadata(const grpc_metadata_array *metadata, const char *key) {
    for (size_t i = 0; i < metadata->count; i++)
        if (!grpc_slice_str_cmp(metadata->metadata[i].key, key)) return &metadata->metadata[i].value;
    return NULL;
}

/* What protobuf-c packs into. It hands over each array of fixed-size numbers in one piece, where it lies. */
typedef struct {
    ProtobufCBuffer base;
    pt_buffer *const *owners;
    grpc_slice_buffer *slices;
    bool is_out_of_memory;
    size_t staged_bytes;
    char staged[STAGED_BYTES];
} packer;

static void flush(packer *self) {
    if (self->staged_bytes)
        grpc_slice_buffer_add(self->slices, grpc_slice_from_copied_buffer(self->staged, self->staged_bytes));
    self->staged_bytes = 0;
}

/* The memory of the buffer that an array lies in, or NULL. A server counts only a reply's bytes as in flight,
 * so it must not hold on to much more. */
static void *take_owner(pt_buffer *const *owners, const uint8_t *array, size_t bytes) {
    for (; owners && *owners; owners++) {
        const pt_buffer owner = **owners;
        if ((uintptr_t)array - (uintptr_t)owner.data >= owner.capacity || bytes < owner.capacity / 2)
            continue;
        **owners = (pt_buffer){0};
        return owner.data;
    }
    return NULL;
}

static void append(ProtobufCBuffer *base, size_t bytes, const uint8_t *data) {
    packer *self = (packer *)base;
    if (bytes > STAGED_BYTES - self->staged_bytes) flush(self);
    if (bytes <= STAGED_BYTES) {
        if (bytes) memcpy(self->staged + self->staged_bytes, data, bytes);
        self->staged_bytes += bytes;
        return;
    }
    void *memory = take_owner(self->owners, data, bytes);
    if (!memory) {
        memory = malloc(bytes); /* gRPC's own allocator would abort on failure */
        self->is_out_of_memory |= !memory;
        if (!memory) return;
        data = memcpy(memory, data, bytes);
    }
    grpc_slice_buffer_add(self->slices, grpc_slice_new_with_user_data((void *)data, bytes, free, memory));
}

pontis_error *pt_rpc_pack(const ProtobufCMessage *message, pt_buffer *const *owners, grpc_byte_buffer **out) {
    const size_t size = protobuf_c_message_get_packed_size(message);
    if (size > MAX_MESSAGE) return PT_ERROR(PT_ELIMIT, "a message of %zu bytes is too large to send", size);
    grpc_byte_buffer *packed = grpc_raw_byte_buffer_create(NULL, 0);
    packer self = {.base = {append}, .owners = owners, .slices = &packed->data.raw.slice_buffer};
    protobuf_c_message_pack_to_buffer(message, &self.base);
    flush(&self);
    if (self.is_out_of_memory) {
        grpc_byte_buffer_destroy(packed);
        return pt_out_of_memory();
    }
    *out = packed;
    return NULL;
}

/* Bumps through memory that earlier messages have already faulted in. */
static void *allocate(void *context, size_t size) {
    pt_rpc_inbox *inbox = context;
    pt_buffer *memory = &inbox->unpacked;
    size = pt_round_up(size, _Alignof(max_align_t));
    if (size > memory->capacity - memory->size) {
        inbox->overflow_left -= PT_MIN(size, inbox->overflow_left);
        return inbox->overflow_left ? pt_arena_alloc(&inbox->overflow, size, 1) : NULL;
    }
    memory->size += size;
    return (char *)memory->data + memory->size - size;
}

static void keep(void *context, void *memory) {
    (void)context, (void)memory;
}

static pontis_error *append_span(pt_buffer *flat, pt_rpc_span span) {
    const size_t at = flat->size;
    pontis_error *err = pt_buffer_resize(flat, at + span.size, 1);
    if (!err) pt_rpc_span_read(&span, (char *)flat->data + at, span.size);
    return err;
}

/* Joins all but the parts in `packed`. What is malformed goes there too, for protobuf-c to refuse. */
static pontis_error *flatten(pt_rpc_span rest, pt_rpc_inbox *inbox) {
    pt_rpc_span unjoined = rest;
    pontis_error *err = NULL;
    pt_rpc_field field;
    for (size_t left = rest.size;
         !err && inbox->in_place_field && inbox->overflow_left && pt_rpc_span_read_field(&rest, &field);
         left = rest.size) {
        if (field.number != inbox->in_place_field || !field.has_length) continue;
        unjoined.size -= left;
        err = append_span(&inbox->packed, unjoined);
        if (!err) err = pt_buffer_append(&inbox->parts, &field.array, sizeof field.array);
        inbox->overflow_left -= PT_MIN(BYTES_OF_A_PART, inbox->overflow_left);
        unjoined = rest;
    }
    return err ? err : append_span(&inbox->packed, unjoined);
}

static void drop_message(pt_rpc_inbox *inbox) {
    pt_arena_free(&inbox->overflow);
    grpc_byte_buffer_destroy(inbox->slices);
    inbox->slices = NULL;
    inbox->parts.size = 0;
}

pontis_error *pt_rpc_unpack(grpc_byte_buffer *bytes, const ProtobufCMessageDescriptor *kind,
                            pt_rpc_inbox *inbox, const ProtobufCMessage **out) {
    *out = NULL;
    if (!bytes) return PT_ERROR(PT_EDATA, "no %s arrived", kind->name);
    drop_message(inbox);
    if (inbox->in_place_field) bytes = inbox->slices = grpc_byte_buffer_copy(bytes); /* of references */
    inbox->packed.size = inbox->unpacked.size = 0;
    inbox->overflow_left = grpc_byte_buffer_length(bytes) + OVERFLOW_ALLOWANCE;
    pontis_error *err = flatten(pt_rpc_span_of(bytes), inbox);
    if (!err) err = pt_buffer_reserve(&inbox->unpacked, inbox->packed.size + STRUCT_BYTES, 1);
    if (err) return err;
    ProtobufCAllocator allocator = {allocate, keep, inbox};
    if (inbox->overflow_left)
        *out = protobuf_c_message_unpack(kind, &allocator, inbox->packed.size, inbox->packed.data);
    if (!inbox->overflow_left)
        return PT_ERROR(PT_ELIMIT,
                        "the message has so many parts that it unpacks to over twice its size and 32 MiB");
    return *out ? NULL : PT_ERROR(PT_EDATA, "the message is not a valid %s", kind->name);
}

void pt_rpc_inbox_trim(pt_rpc_inbox *inbox) {
    if (inbox->packed.size + inbox->parts.size > MAX_KEPT) pt_rpc_inbox_free(inbox);
    drop_message(inbox);
}

void pt_rpc_inbox_free(pt_rpc_inbox *inbox) {
    drop_message(inbox);
    pt_buffer_free(&inbox->parts);
    pt_buffer_free(&inbox->packed);
    pt_buffer_free(&inbox->unpacked);
}

uint64_t pt_rpc_find_number(const grpc_metadata_array *metadata, const char *key) {
    uint64_t number = 0;
    const grpc_slice *text = pt_rpc_find_metadata(metadata, key);
    return text && pt_parse_u64((const char *)GRPC_SLICE_START_PTR(*text), GRPC_SLICE_LENGTH(*text), &number)
               ? number
               : 0;
}
