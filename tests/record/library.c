/* Built several times, with -DFUNCTION=NAME: once to link with, and twice as a plugin. */

__attribute__((noipa)) void FUNCTION(long number, long seven)
{
    __asm__ volatile("" : : "r"(number), "r"(seven));
}

void run_plugin(long count)
{
    for (long number = 0; number < count; number++)
        FUNCTION(number, 7);
}
