#include "base/text.h"

#include "base/file.h"

#include <errno.h>
#include <stdio.h>

enum { REPLACEMENT_CHARACTER = 0xfffd };

void text_flush(struct text *text)
{
    if (!text->used)
        return;
    if (text->deliver)
        text->deliver(text->buffer, text->used);
    else if (!file_write(text->fd, text->buffer, text->used))
        text->error = errno;
    text->used = 0;
}

void text_add_list(struct text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t room = text->size - text->used;
    int length = vsnprintf(text->buffer + text->used, room, format, arguments);
    if (length >= (int)room && text->used) {
        text_flush(text);
        room = text->size;
        length = vsnprintf(text->buffer, room, format, again);
    }
    va_end(again);
    /* One byte always stays free, for text_end_line. */
    size_t end = text->used + (length < 0 ? 0 : min_size((size_t)length, room - 1));
    for (; text->used < end; text->used++)
        if ((unsigned char)text->buffer[text->used] < ' ' || text->buffer[text->used] == '\x7f')
            text->buffer[text->used] = '?';
}

void text_add(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_list(text, format, arguments);
    va_end(arguments);
}

void text_end_line(struct text *text)
{
    text->buffer[text->used++] = '\n';
    if (text->used == text->size)
        text_flush(text);
}

void text_line(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_list(text, format, arguments);
    va_end(arguments);
    text_end_line(text);
}

int text_utf8_length(const unsigned char *bytes)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = __builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length > 4)
        return length == 0;
    uint32_t code = bytes[0] & 0xffU >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

static void add_quoted(struct text *text, const char *string, void (*escape)(struct text *, int))
{
    text_add(text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        int length = text_utf8_length(at);
        if (!length || *at < ' ' || *at == '\x7f' || *at == '"' || *at == '\\')
            escape(text, length ? *at : REPLACEMENT_CHARACTER);
        else
            text_add(text, "%.*s", length, at);
        at += length ? length : 1;
    }
    text_add(text, "\"");
}

static void escape_for_json(struct text *text, int code)
{
    text_add(text, "\\u%04x", code);
}

void text_add_json_string(struct text *text, const char *string)
{
    add_quoted(text, string, escape_for_json);
}

static void escape_for_label(struct text *text, int code)
{
    if (code == '"' || code == '\\' || code == '\n')
        text_add(text, "\\%c", code == '\n' ? 'n' : code);
    else
        text_add(text, "\xef\xbf\xbd");
}

void text_add_label(struct text *text, const char *string)
{
    add_quoted(text, string, escape_for_label);
}
