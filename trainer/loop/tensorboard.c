/* An event needs six protobuf fields, so they are written here rather than generated. */
#include "trainer/loop/tensorboard.h"

/* A field's number and wire type, from TensorFlow's event.proto and summary.proto. */
enum {
    EVENT_WALL_TIME = 1 << 3 | 1,
    EVENT_STEP = 2 << 3 | 0,
    EVENT_FILE_VERSION = 3 << 3 | 2,
    EVENT_SUMMARY = 5 << 3 | 2,
    SUMMARY_VALUE = 1 << 3 | 2,
    VALUE_TAG = 1 << 3 | 2,
    VALUE_SIMPLE_VALUE = 2 << 3 | 5,
};

static pontis_error *put_number(pt_buffer *out, uint8_t field, uint64_t number) {
    uint8_t bytes[11] = {field};
    size_t size = 1;
    for (; number >= 0x80; number >>= 7) bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    return pt_buffer_append(out, bytes, size);
}

static pontis_error *put_fixed(pt_buffer *out, uint8_t field, const void *data, size_t bytes) {
    pontis_error *err = pt_buffer_append(out, &field, 1);
    return err ? err : pt_buffer_append(out, data, bytes);
}

static pontis_error *put_bytes(pt_buffer *out, uint8_t field, const void *data, size_t bytes) {
    pontis_error *err = put_number(out, field, bytes);
    return err || !bytes ? err : pt_buffer_append(out, data, bytes);
}

/* CRC-32C, rotated and offset as TFRecord has it. Records are small and rare, so it goes bit by bit. */
static uint32_t masked_crc(const uint8_t *data, size_t bytes) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

static pontis_error *put_with_crc(pt_buffer *out, const void *data, size_t bytes) {
    const uint32_t crc = masked_crc(data, bytes);
    pontis_error *err = pt_buffer_append(out, data, bytes);
    return err ? err : pt_buffer_append(out, &crc, sizeof crc);
}

static pontis_error *put_event(pt_buffer *out, double time, uint64_t step, uint8_t field, const void *data,
                               size_t bytes) {
    pt_buffer event = {0};
    pontis_error *err = put_fixed(&event, EVENT_WALL_TIME, &time, sizeof time);
    if (!err) err = put_number(&event, EVENT_STEP, step);
    if (!err) err = put_bytes(&event, field, data, bytes);
    const uint64_t length = event.size;
    if (!err) err = put_with_crc(out, &length, sizeof length);
    if (!err) err = put_with_crc(out, event.data, event.size);
    pt_buffer_free(&event);
    return err;
}

pontis_error *pt_tensorboard_version(double time, pt_buffer *out) {
    static const char version[] = "brain.Event:2";
    return put_event(out, time, 0, EVENT_FILE_VERSION, version, strlen(version));
}

pontis_error *pt_tensorboard_scalars(double time, uint64_t step, const pt_scalar *values, size_t count,
                                     pt_buffer *out) {
    pt_buffer summary = {0}, value = {0};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        const float number = (float)values[i].value;
        value.size = 0;
        err = put_bytes(&value, VALUE_TAG, values[i].name, strlen(values[i].name));
        if (!err) err = put_fixed(&value, VALUE_SIMPLE_VALUE, &number, sizeof number);
        if (!err) err = put_bytes(&summary, SUMMARY_VALUE, value.data, value.size);
    }
    if (!err) err = put_event(out, time, step, EVENT_SUMMARY, summary.data, summary.size);
    pt_buffer_free(&summary);
    pt_buffer_free(&value);
    return err;
}
