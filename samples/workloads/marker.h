/* A marker is an empty function that is only ever called from one call stack, which marks.tsv
 * gives. A decoder that has rebuilt the stack shows that stack at every call of the marker. */
#ifndef MARKER_H
#define MARKER_H

#include <stdio.h>
#include <stdlib.h>

/* Keeps a function whole, unmangled and really called. */
#ifdef __cplusplus
#define FRAME extern "C" __attribute__((noipa))
#else
#define FRAME __attribute__((noipa))
#endif

/* Tail calls are off, so that a call in the source is a frame, except in functions marked so. */
#define TAIL_CALLING __attribute__((optimize("optimize-sibling-calls")))

#define MARKER(name)                                                                               \
    FRAME void name(void) { __asm__ volatile(""); }

/* A run that did not go as its truth assumes must not become a recording. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fputs("failed: " #condition "\n", stderr);                                             \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#endif
