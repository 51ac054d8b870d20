/* A program to record: it sends two values with PTWRITE, and fails if that disturbs the flags. */
#include <stdbool.h>
#include <stdint.h>

int main(void)
{
    register uint64_t value asm("r9") = 0x1122334455667788;
    bool below;

    asm volatile("cmp $-1, %1; ptwrite %1; ptwrite %k1" : "=@ccb"(below) : "r"(value));
    return !below;
}
