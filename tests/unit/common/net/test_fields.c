/* Messages that are sent and read where they lie. */
#include "common/net/rpc/fields.h"
#include "common/net/rpc/health.pb-c.h"
#include "tests/unit/check.h"
#include "tests/unit/common/net/slices.h"

static void fields_are_found_however_the_message_is_cut(void **state) {
    (void)state;
    /* 1: 300, 2: a fixed64, 3: a fixed32, 99: "??", 4: "abcdef", 5: "" */
    static const char message[] = "\x08\xac\x02\x11........\x1d....\x9a\x06\x02??\x22\x06"
                                  "abcdef\x2a\x00";
    for (size_t slice_bytes = 1; slice_bytes < sizeof message; slice_bytes++) {
        pt_rpc_fields fields;
        assert_ok(pt_rpc_fields_find(pt_test_slices(message, sizeof message - 1, slice_bytes), &fields));
        assert_int_equal(fields.varints[1], 300);
        assert_int_equal(fields.arrays[2].size, 8);
        assert_int_equal(fields.arrays[3].size, 4);
        assert_int_equal(fields.arrays[5].size, 0);
        char read[7] = "", spare[3];
        size_t done = 0;
        for (size_t count = 0; fields.arrays[4].size; done += count) {
            count = 2;
            const char *items = pt_rpc_span_next(&fields.arrays[4], 3, spare, &count);
            memcpy(read + 3 * done, items, 3 * count);
        }
        assert_string_equal(read, "abcdef");
        pt_rpc_fields_free(&fields);
    }
}

static void a_malformed_message_is_refused(void **state) {
    (void)state;
    static const char *const cases[] = {
        "\x08",                                             /* no value */
        "\x88",                                             /* half a tag */
        "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", /* an endless varint */
        "\x11.......",                                      /* a short fixed64 */
        "\x0b",                                             /* a group */
        "\x22\x03..",                                       /* a short array */
        "\x22\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",     /* a length that wraps */
        "\x22\x01.\x22\x01.",                               /* an array in two pieces */
    };
    pt_rpc_fields fields;
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        assert_error(pt_rpc_fields_find(pt_test_slices(cases[c], strlen(cases[c]), 2), &fields), PT_EDATA,
                     "malformed");
        pt_rpc_fields_free(&fields);
    }
    assert_error(pt_rpc_fields_find(NULL, &fields), PT_EDATA, "no message");
    pt_rpc_fields_free(&fields);
}

static void parts_stay_in_place_and_outlive_the_message(void **state) {
    (void)state;
    /* 7: {1: 5}, 1: "name", 7: {}, 7: {2: "abc"} */
    static const char message[] = "\x3a\x02\x08\x05\x0a\x04name\x3a\x00\x3a\x05\x12\x03"
                                  "abc";
    pt_rpc_inbox inbox = {.in_place_field = 7};
    for (size_t slice_bytes = 1; slice_bytes < sizeof message; slice_bytes++) {
        grpc_byte_buffer *slices = pt_test_slices(message, sizeof message - 1, slice_bytes);
        const ProtobufCMessage *read = NULL;
        assert_ok(pt_rpc_unpack(slices, &grpc__health__v1__health_check_request__descriptor, &inbox, &read));
        grpc_byte_buffer_destroy(slices);
        assert_string_equal(((const Grpc__Health__V1__HealthCheckRequest *)read)->service, "name");
        assert_int_equal(read->n_unknown_fields, 0);
        const pt_rpc_span *parts = inbox.parts.data;
        assert_int_equal(inbox.parts.size, 3 * sizeof *parts);
        pt_rpc_fields first, last;
        assert_ok(pt_rpc_fields_find_within(parts[0], &first));
        assert_ok(pt_rpc_fields_find_within(parts[2], &last));
        assert_int_equal(first.varints[1], 5);
        assert_int_equal(parts[1].size, 0);
        char text[4] = "";
        pt_rpc_span_read(&last.arrays[2], text, 3);
        assert_string_equal(text, "abc");
    }
    pt_rpc_inbox_free(&inbox);
}

static void an_array_is_sent_from_a_buffer_that_it_fills(void **state) {
    (void)state;
    static const struct {
        size_t room, length;
        bool is_taken;
    } cases[] = {{100000, 90000, true}, {100000, 10000, false}, {100, 90, false}};
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        pt_buffer other = {0}, owner = {0};
        assert_ok(pt_buffer_reserve(&other, cases[c].room, 1));
        assert_ok(pt_buffer_reserve(&owner, cases[c].room, 1));
        Grpc__Health__V1__HealthCheckRequest message = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
        message.service = memset((char *)owner.data + 5, 'x', cases[c].length);
        message.service[cases[c].length] = '\0';
        grpc_byte_buffer *packed = NULL;
        assert_ok(pt_rpc_pack(&message.base, (pt_buffer *[]){&other, &owner, NULL}, &packed));
        const grpc_slice_buffer *slices = &packed->data.raw.slice_buffer;
        assert_int_equal(GRPC_SLICE_START_PTR(slices->slices[slices->count - 1]) == (void *)message.service,
                         cases[c].is_taken);
        assert_int_equal(!owner.data, cases[c].is_taken);
        assert_non_null(other.data);
        pt_buffer_free(&owner);
        pt_buffer_free(&other);

        pt_rpc_inbox inbox = {0};
        const ProtobufCMessage *read = NULL;
        assert_ok(pt_rpc_unpack(packed, message.base.descriptor, &inbox, &read));
        assert_int_equal(strspn(((const Grpc__Health__V1__HealthCheckRequest *)read)->service, "x"),
                         cases[c].length);
        pt_rpc_inbox_free(&inbox);
        grpc_byte_buffer_destroy(packed);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(fields_are_found_however_the_message_is_cut),
                                       cmocka_unit_test(a_malformed_message_is_refused),
                                       cmocka_unit_test(parts_stay_in_place_and_outlive_the_message),
                                       cmocka_unit_test(an_array_is_sent_from_a_buffer_that_it_fills)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
