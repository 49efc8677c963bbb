/* The format is DWARF's call frame information, as the Linux Standard Base amends it. */
#include "stacks/eh_frame.h"

#ifdef __x86_64__
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_RETURN = 16 };
#else
enum { REGISTER_FP = 29, REGISTER_SP = 31, REGISTER_RETURN = 30 };
#endif

enum encoding {
    AS_POINTER = 0x00,
    AS_ULEB = 0x01,
    AS_SIGNED = 0x08,
    FORMAT_MASK = 0x07,
    FROM_ITSELF = 0x10,
    BASE_MASK = 0x70,
    AS_INDEX_ENTRY = 0x3b, /* four signed bytes, from the start of the index */
};

enum operation {
    OP_NOP,
    OP_SET_LOC,
    OP_ADVANCE_LOC1,
    OP_ADVANCE_LOC2,
    OP_ADVANCE_LOC4,
    OP_OFFSET_EXTENDED,
    OP_RESTORE_EXTENDED,
    OP_UNDEFINED,
    OP_SAME_VALUE,
    OP_REGISTER,
    OP_REMEMBER_STATE,
    OP_RESTORE_STATE,
    OP_DEF_CFA,
    OP_DEF_CFA_REGISTER,
    OP_DEF_CFA_OFFSET,
    OP_DEF_CFA_EXPRESSION,
    OP_EXPRESSION,
    OP_OFFSET_EXTENDED_SF,
    OP_DEF_CFA_SF,
    OP_DEF_CFA_OFFSET_SF,
    OP_VAL_OFFSET,
    OP_VAL_OFFSET_SF,
    OP_VAL_EXPRESSION,
    OP_NEGATE_RA_STATE = 0x2d,
    OP_ARGS_SIZE = 0x2e,
    OP_NEGATIVE_OFFSET_EXTENDED = 0x2f,
    /* These three hold an operand in their low bits. */
    OP_ADVANCE_LOC = 0x40,
    OP_OFFSET = 0x80,
    OP_RESTORE = 0xc0,
    OPERAND_MASK = 0x3f,
};

enum { EXPRESSION_DEREF = 0x06, EXPRESSION_BREG0 = 0x70 };

struct reader {
    const struct module *module;
    uintptr_t at, window_start;
    uint8_t window_size;
    bool failed;
    uint8_t window[128];
};

/* What a function's entry (FDE) takes from the entry that it shares with others (CIE). */
struct common {
    uintptr_t start, end; /* of the instructions */
    int32_t code_factor, data_factor;
    uint8_t encoding;
    bool has_lengths, is_signal;
};

struct machine {
    struct reader in;
    struct common common;
    uintptr_t location;
    struct rule rule, initial, remembered[2];
    size_t remembered_count;
};

static uint8_t read_byte(struct reader *in)
{
    if (in->at - in->window_start >= in->window_size) {
        in->window_start = in->at;
        in->window_size = probe_clip(in->at, sizeof in->window);
        in->failed = in->failed || !module_read(in->module, in->window, in->at, in->window_size);
    }
    size_t index = in->at++ - in->window_start;
    return in->failed ? 0 : in->window[index];
}

static uint64_t extend(uint64_t value, unsigned bits, bool is_signed)
{
    return is_signed && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

static uint64_t read_fixed(struct reader *in, unsigned size, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t)read_byte(in) << 8 * i;
    return extend(value, 8 * size, is_signed);
}

static uint64_t read_leb(struct reader *in, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned bits = 0;
    do {
        byte = read_byte(in);
        value |= (byte & 0x7f) << bits;
        bits += 7;
    } while (byte & 0x80 && bits < 64);
    return extend(value, bits, is_signed);
}

static uintptr_t read_encoded(struct reader *in, uint8_t encoding)
{
    uintptr_t base = (encoding & BASE_MASK) == FROM_ITSELF ? in->at : 0;
    unsigned format = encoding & FORMAT_MASK;
    if (format == AS_ULEB)
        return base + read_leb(in, encoding & AS_SIGNED);
    unsigned size = format == AS_POINTER ? 8 : min_size(1 << (format - 1), 8);
    return base + read_fixed(in, size, encoding & AS_SIGNED);
}

/* The index lists each function's start and entry, in order. Moves to the last entry that starts
 * at or before the address. */
static bool seek_entry(struct reader *in, uintptr_t address)
{
    uintptr_t index = in->at = in->module->unwind_index;
    if (!index || read_byte(in) != 1)
        return false;
    uint8_t pointer_encoding = read_byte(in), count_encoding = read_byte(in);
    if (read_byte(in) != AS_INDEX_ENTRY)
        return false;
    read_encoded(in, pointer_encoding);
    size_t low = 0, high = read_encoded(in, count_encoding);
    uintptr_t rows = in->at, entry = 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        in->at = rows + middle * 2 * sizeof(int32_t);
        if (index + read_encoded(in, AS_INDEX_ENTRY) > address) {
            high = middle;
        } else {
            entry = index + read_encoded(in, AS_INDEX_ENTRY);
            low = middle + 1;
        }
    }
    in->at = entry;
    return entry;
}

static uintptr_t read_end(struct reader *in)
{
    uint64_t length = read_fixed(in, 4, false);
    return in->at + length;
}

static bool read_common(struct reader *in, struct common *common)
{
    common->end = read_end(in);
    if (read_fixed(in, 4, false) != 0)
        return false;
    in->at++; /* the version */
    uint64_t letters = 0, letter;
    for (unsigned bits = 0; bits < 64 && (letter = read_byte(in)); bits += 8)
        letters |= letter << bits;
    common->code_factor = (int32_t)read_leb(in, false);
    common->data_factor = (int32_t)read_leb(in, true);
    if (read_byte(in) != REGISTER_RETURN)
        return false;
    common->has_lengths = (char)letters == 'z';
    common->start = common->has_lengths ? read_leb(in, false) : 0;
    common->start += in->at;
    for (; letters; letters >>= 8)
        if ((char)letters == 'R')
            common->encoding = read_byte(in);
        else if ((char)letters == 'P')
            read_encoded(in, read_byte(in));
        else if ((char)letters == 'L')
            in->at++;
        else if ((char)letters == 'S')
            common->is_signal = true;
    return true;
}

static void store(struct rule *rule, uint64_t number, int32_t offset)
{
    if (number == REGISTER_FP)
        rule->fp_offset = offset;
    if (number == REGISTER_RETURN)
        rule->return_offset = offset;
}

static void restore(struct machine *machine, uint64_t number)
{
    store(&machine->rule, number,
          number == REGISTER_FP ? machine->initial.fp_offset : machine->initial.return_offset);
}

static int32_t read_factored(struct machine *machine, bool is_signed)
{
    return (int32_t)(read_leb(&machine->in, is_signed) * machine->common.data_factor);
}

/* The one expression that compilers make of the CFA is gcc's, where it realigns the stack. */
static void define_by_expression(struct reader *in, struct rule *rule)
{
    uintptr_t end = read_leb(in, false);
    end += in->at;
    bool from_fp = read_byte(in) == EXPRESSION_BREG0 + REGISTER_FP;
    rule->cfa_offset = (int32_t)read_leb(in, true);
    bool is_known = from_fp && read_byte(in) == EXPRESSION_DEREF && in->at == end;
    rule->kind = is_known ? RULE_REALIGNED : RULE_NONE;
    in->at = end;
}

/* Runs an operation whose first operand is a register. False if it is not one. */
static bool run_on_register(struct machine *machine, uint8_t operation)
{
    struct reader *in = &machine->in;
    struct rule *rule = &machine->rule;
    uint64_t number = read_leb(in, false), operand;
    switch (operation) {
    case OP_OFFSET_EXTENDED:
    case OP_OFFSET_EXTENDED_SF:
        store(rule, number, read_factored(machine, operation == OP_OFFSET_EXTENDED_SF));
        return true;
    case OP_NEGATIVE_OFFSET_EXTENDED:
        store(rule, number, (int32_t)(0U - read_factored(machine, false)));
        return true;
    case OP_RESTORE_EXTENDED:
        restore(machine, number);
        return true;
    case OP_UNDEFINED:
    case OP_SAME_VALUE:
        store(rule, number, operation == OP_UNDEFINED ? OFFSET_LOST : OFFSET_UNCHANGED);
        return true;
    case OP_REGISTER:
    case OP_VAL_OFFSET:
    case OP_VAL_OFFSET_SF:
    case OP_EXPRESSION:
    case OP_VAL_EXPRESSION:
        operand = read_leb(in, false);
        in->at += operation == OP_EXPRESSION || operation == OP_VAL_EXPRESSION ? operand : 0;
        store(rule, number, OFFSET_LOST);
        return true;
    case OP_DEF_CFA:
    case OP_DEF_CFA_SF:
        rule->cfa_offset =
            operation == OP_DEF_CFA ? (int32_t)read_leb(in, false) : read_factored(machine, true);
        __attribute__((fallthrough));
    case OP_DEF_CFA_REGISTER:
        rule->kind = number == REGISTER_SP   ? RULE_FROM_SP
                     : number == REGISTER_FP ? RULE_FROM_FP
                                             : RULE_NONE;
        return true;
    default:
        return false;
    }
}

static bool run_operation(struct machine *machine)
{
    struct reader *in = &machine->in;
    struct rule *rule = &machine->rule;
    uint8_t operation = read_byte(in), operand = operation & OPERAND_MASK;
    switch (operation > OPERAND_MASK ? operation - operand : operation) {
    case OP_NOP:
    case OP_NEGATE_RA_STATE: /* every return address is stripped of its signature anyway */
        return true;
    case OP_ARGS_SIZE:
        read_leb(in, false);
        return true;
    case OP_SET_LOC:
        machine->location = read_encoded(in, machine->common.encoding);
        return true;
    case OP_ADVANCE_LOC:
        machine->location += (uint64_t)operand * machine->common.code_factor;
        return true;
    case OP_ADVANCE_LOC1:
    case OP_ADVANCE_LOC2:
    case OP_ADVANCE_LOC4:
        machine->location +=
            read_fixed(in, 1 << (operation - OP_ADVANCE_LOC1), false) * machine->common.code_factor;
        return true;
    case OP_OFFSET:
        store(rule, operand, read_factored(machine, false));
        return true;
    case OP_RESTORE:
        restore(machine, operand);
        return true;
    case OP_REMEMBER_STATE:
        if (machine->remembered_count == COUNT_OF(machine->remembered))
            return false;
        machine->remembered[machine->remembered_count++] = *rule;
        return true;
    case OP_RESTORE_STATE:
        if (!machine->remembered_count)
            return false;
        *rule = machine->remembered[--machine->remembered_count];
        return true;
    case OP_DEF_CFA_OFFSET:
        rule->cfa_offset = (int32_t)read_leb(in, false);
        return true;
    case OP_DEF_CFA_OFFSET_SF:
        rule->cfa_offset = read_factored(machine, true);
        return true;
    case OP_DEF_CFA_EXPRESSION:
        define_by_expression(in, rule);
        return true;
    default:
        return run_on_register(machine, operation);
    }
}

static bool run(struct machine *machine, uintptr_t start, uintptr_t end, uintptr_t address)
{
    for (machine->in.at = start; machine->in.at < end && machine->location <= address;) {
        uintptr_t before = machine->in.at;
        if (!run_operation(machine) || machine->in.failed || machine->in.at <= before)
            return false;
    }
    return true;
}

static bool derive(struct machine *machine, uintptr_t address, uintptr_t *function)
{
    struct reader *in = &machine->in;
    struct common *common = &machine->common;
    if (!seek_entry(in, address))
        return false;
    uintptr_t end = read_end(in), link = in->at;
    in->at = link - read_fixed(in, 4, false);
    if (!read_common(in, common))
        return false;
    in->at = link + 4;
    machine->location = read_encoded(in, common->encoding);
    if (address - machine->location >= read_encoded(in, common->encoding & ~BASE_MASK))
        return false;
    *function = machine->location;
    if (common->is_signal) {
        machine->rule.kind = RULE_SIGNAL;
        return true;
    }
    uintptr_t start = common->has_lengths ? read_leb(in, false) : 0;
    start += in->at;
    if (!run(machine, common->start, common->end, address))
        return false;
    machine->initial = machine->rule;
    return run(machine, start, end, address) && machine->rule.return_offset != OFFSET_LOST;
}

bool eh_frame_find(const struct module *module, uintptr_t address, struct rule *rule,
                   uintptr_t *function)
{
    struct machine machine = {.in.module = module};
    *function = 0;
    if (!derive(&machine, address, function))
        machine.rule.kind = RULE_NONE;
    *rule = machine.rule;
    return !machine.in.failed;
}
