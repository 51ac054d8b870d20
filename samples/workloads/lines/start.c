/* Stands in for the C library, which would be most of the sample. */
#include <sys/syscall.h>

int main(void);

__attribute__((force_align_arg_pointer, noreturn)) void _start(void)
{
    int status = main();
    for (;;)
        __asm__ volatile("syscall" : : "a"(SYS_exit), "D"(status));
}
