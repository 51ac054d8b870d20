#include "classify.h"

#include <string.h>

static bool is_prefix(uint8_t byte)
{
    return (byte & 0xf0) == 0x40 ||
           memchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte, 11);
}

static enum kind classify_two_byte(uint8_t opcode, uint8_t modrm)
{
    switch (opcode) {
    case 0x80 ... 0x8f:
        return CONDITIONAL;
    case 0x05: /* SYSCALL */
    case 0x07: /* SYSRET */
    case 0x34: /* SYSENTER */
    case 0x35: /* SYSEXIT */
        return FAR_TRANSFER;
    case 0x22:
        return (modrm >> 3 & 7) == 3 ? WRITE_CR3 : PLAIN;
    default:
        return PLAIN;
    }
}

static enum kind classify_group_5(uint8_t modrm)
{
    switch (modrm >> 3 & 7) {
    case 2:
        return INDIRECT_CALL;
    case 4:
        return INDIRECT_JUMP;
    case 3:
    case 5:
        return FAR_TRANSFER;
    default:
        return PLAIN;
    }
}

bool decode_ptwrite(const uint8_t *code, struct ptwrite *ptwrite)
{
    if (*code++ != 0xf3)
        return false;
    uint8_t rex = (*code & 0xf0) == 0x40 ? *code++ : 0;

    if (code[0] != 0x0f || code[1] != 0xae || (code[2] & 0xf8) != 0xe0)
        return false;
    *ptwrite = (struct ptwrite){.source = (rex & 1) << 3 | (code[2] & 7), .bytes = rex & 8 ? 8 : 4};
    return true;
}

enum kind classify(const uint8_t *code)
{
    while (is_prefix(*code))
        code++;
    switch (code[0]) {
    case 0x0f:
        return classify_two_byte(code[1], code[2]);
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
        return CONDITIONAL;
    case 0xe8:
        return DIRECT_CALL;
    case 0xe9:
    case 0xeb:
        return DIRECT_JUMP;
    case 0xc2:
    case 0xc3:
        return RETURN;
    case 0xca: /* far returns */
    case 0xcb:
        return FAR_TRANSFER;
    case 0xcf:
        return INTERRUPT_RETURN;
    case 0xcc:
    case 0xcd:
    case 0xf1:
        return SOFTWARE_INTERRUPT;
    case 0xff:
        return classify_group_5(code[1]);
    default:
        return PLAIN;
    }
}
