/* Writes protocol buffers as a stream, wrapped as gzip but not compressed. */
#pragma once

#include "base/compiler.h"

/* A field that does not fit is left out. */
struct message {
    size_t size;
    uint8_t bytes[1024];
};

struct protobuf {
    int fd;
    char *buffer;
    size_t size, used;
    uint32_t crc, length; /* of the content that has been flushed */
    bool failed;
};

void message_add_number(struct message *message, unsigned field, uint64_t number);
void message_add_message(struct message *message, unsigned field, const struct message *inner);

struct protobuf protobuf_begin(int fd, char *buffer, size_t size);
/* Adds the fields of the message to the outermost one. */
void protobuf_add_fields(struct protobuf *out, const struct message *message);
/* Adds a string, or an inner message. */
void protobuf_add_bytes(struct protobuf *out, unsigned field, const void *bytes, size_t size);
void protobuf_flush(struct protobuf *out);
/* False, with errno, if a write failed. */
bool protobuf_end(struct protobuf *out);
