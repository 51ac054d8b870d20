/* The program that the forked child executes. None of the child's old frames may survive. */
#include "marker.h"

MARKER(mark_executed)

FRAME void successor_work(void) { mark_executed(); }

int main(void)
{
    for (int i = 0; i < 10; i++)
        successor_work();
    return 0;
}
