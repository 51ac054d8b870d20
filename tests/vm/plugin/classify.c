#include "classify.h"

#include <stdbool.h>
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
        return INDIRECT;
    case 0x22:
        return (modrm >> 3 & 7) == 3 ? WRITE_CR3 : PLAIN;
    default:
        return PLAIN;
    }
}

enum kind classify(const uint8_t *code)
{
    while (is_prefix(*code))
        code++;
    unsigned extension = code[1] >> 3 & 7;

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
    case 0xca: /* far returns and IRET */
    case 0xcb:
    case 0xcf:
        return INDIRECT;
    case 0xcc:
    case 0xcd:
    case 0xf1:
        return SOFTWARE_INTERRUPT;
    case 0xff:
        return extension == 2 ? INDIRECT_CALL : extension >= 3 && extension <= 5 ? INDIRECT : PLAIN;
    default:
        return PLAIN;
    }
}
