#include "report/protobuf.h"

#include "base/crc32.h"
#include "base/file.h"

#include <string.h>

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, WIRE_BITS = 3, LONGEST_HEAD = 15 };

static size_t encode_number(uint8_t *to, uint64_t number)
{
    size_t size = 0;
    for (; number > 0x7f; number >>= 7)
        to[size++] = number | 0x80;
    to[size] = number;
    return size + 1;
}

/* The field's key, and then its value or its length. */
static size_t encode_head(uint8_t *to, unsigned field, unsigned wire, uint64_t number)
{
    size_t size = encode_number(to, field << WIRE_BITS | wire);
    return size + encode_number(to + size, number);
}

void message_add_number(struct message *message, unsigned field, uint64_t number)
{
    if (message->size + LONGEST_HEAD <= sizeof message->bytes)
        message->size += encode_head(message->bytes + message->size, field, WIRE_NUMBER, number);
}

void message_add_message(struct message *message, unsigned field, const struct message *inner)
{
    if (message->size + LONGEST_HEAD + inner->size > sizeof message->bytes)
        return;
    message->size += encode_head(message->bytes + message->size, field, WIRE_BYTES, inner->size);
    memcpy(message->bytes + message->size, inner->bytes, inner->size);
    message->size += inner->size;
}

static void emit(struct protobuf *out, const void *data, size_t size)
{
    out->failed = out->failed || !file_write(out->fd, data, size);
}

/* A "stored" block of RFC 1951. */
static void emit_block(struct protobuf *out, bool is_last)
{
    uint8_t head[] = {is_last, out->used, out->used >> 8, ~out->used, ~out->used >> 8};
    emit(out, head, sizeof head);
    emit(out, out->buffer, out->used);
    out->crc = crc32_add(out->crc, out->buffer, out->used);
    out->length += out->used;
    out->used = 0;
}

struct protobuf protobuf_begin(int fd, char *buffer, size_t size)
{
    static const uint8_t gzip_header[10] = {0x1f, 0x8b, 8};
    struct protobuf out = {.fd = fd, .buffer = buffer, .size = min_size(size, UINT16_MAX)};
    emit(&out, gzip_header, sizeof gzip_header);
    return out;
}

void protobuf_flush(struct protobuf *out)
{
    emit_block(out, false);
}

static void add(struct protobuf *out, const void *data, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = min_size(size - done, out->size - out->used);
        memcpy(out->buffer + out->used, (const char *)data + done, part);
        if ((out->used += part) == out->size)
            protobuf_flush(out);
    }
}

void protobuf_add_fields(struct protobuf *out, const struct message *message)
{
    add(out, message->bytes, message->size);
}

void protobuf_add_bytes(struct protobuf *out, unsigned field, const void *bytes, size_t size)
{
    uint8_t head[LONGEST_HEAD];
    add(out, head, encode_head(head, field, WIRE_BYTES, size));
    add(out, bytes, size);
}

bool protobuf_end(struct protobuf *out)
{
    emit_block(out, true);
    uint32_t trailer[] = {out->crc, out->length};
    emit(out, trailer, sizeof trailer);
    return !out->failed;
}
