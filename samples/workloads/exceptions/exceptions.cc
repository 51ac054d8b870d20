// C++ exceptions and longjmp, with catchers that are on the stack more than once.
#include <csetjmp>
#include <unistd.h>

#include "marker.h"

constexpr int ROUNDS = 10, JUMPS = 50;

static std::jmp_buf jump_point;

MARKER(mark_inner_cleanup)
MARKER(mark_outer_cleanup)
MARKER(mark_caught_after_cleanup)
MARKER(mark_before_rethrow)
MARKER(mark_caught_rethrown)
MARKER(mark_caught_at_one_depth)
MARKER(mark_after_one_depth)
MARKER(mark_caught_at_depth_1)
MARKER(mark_caught_at_depth_2)
MARKER(mark_caught_at_depth_3)
MARKER(mark_caught_at_depth_4)
MARKER(mark_after_every_depth)
MARKER(mark_before_jump)
MARKER(mark_jumped)
MARKER(mark_jumped_to_outer_depth)
MARKER(mark_after_outer_depth)
MARKER(mark_caught_for_good)
MARKER(mark_restarted)

struct Failure {
};

// Calls its marker from the cleanup pad of the function that holds it.
template <void (*marker)()> struct Guard {
    __attribute__((always_inline)) ~Guard() { marker(); }
};

FRAME void fail() { throw Failure(); }

FRAME void inner_guarded()
{
    Guard<mark_inner_cleanup> guard;
    fail();
}

FRAME void unguarded() { inner_guarded(); }

FRAME void outer_guarded()
{
    Guard<mark_outer_cleanup> guard;
    unguarded();
}

FRAME void run_cleanups()
{
    try {
        outer_guarded();
    } catch (const Failure &) {
        mark_caught_after_cleanup();
    }
}

FRAME void rethrower()
{
    try {
        fail();
    } catch (...) {
        mark_before_rethrow();
        throw;
    }
}

FRAME void run_rethrow()
{
    try {
        rethrower();
    } catch (const Failure &) {
        mark_caught_rethrown();
    }
}

// Five frames, of which only the second made its call inside the try.
FRAME void try_at_one_depth(int depth)
{
    if (depth == 5) {
        fail();
    } else if (depth != 2) {
        try_at_one_depth(depth + 1);
    } else {
        try {
            try_at_one_depth(depth + 1);
        } catch (const Failure &) {
            mark_caught_at_one_depth();
        }
    }
}

// Four frames, all inside the try. Each catches in turn, and all but the outermost rethrow.
FRAME void try_at_every_depth(int depth)
{
    static void (*const markers[])() = {mark_caught_at_depth_1, mark_caught_at_depth_2,
                                        mark_caught_at_depth_3, mark_caught_at_depth_4};

    try {
        if (depth == 4)
            fail();
        else
            try_at_every_depth(depth + 1);
    } catch (const Failure &) {
        markers[depth - 1]();
        if (depth > 1)
            throw;
    }
}

FRAME void run_recursive_catchers()
{
    try_at_one_depth(1);
    mark_after_one_depth();
    try_at_every_depth(1);
    mark_after_every_depth();
}

FRAME void fifth_frame()
{
    mark_before_jump();
    std::longjmp(jump_point, 1);
}

FRAME void fourth_frame() { fifth_frame(); }
FRAME void third_frame() { fourth_frame(); }
FRAME void second_frame() { third_frame(); }
FRAME void first_frame() { second_frame(); }

FRAME void run_jumps()
{
    for (volatile int i = 0; i < JUMPS; i = i + 1) {
        if (!setjmp(jump_point))
            first_frame();
        mark_jumped();
    }
}

FRAME void jump_back() { std::longjmp(jump_point, 1); }

// Five frames, of which the second called setjmp. All wait at the same return address.
FRAME void setjmp_at_one_depth(int depth)
{
    if (depth == 2) {
        if (setjmp(jump_point)) {
            mark_jumped_to_outer_depth();
            return;
        }
    }
    if (depth == 5)
        jump_back();
    else
        setjmp_at_one_depth(depth + 1);
}

FRAME void run_recursive_jump()
{
    setjmp_at_one_depth(1);
    mark_after_outer_depth();
}

// No frame from here outwards ever returns, so no later return can confirm these stacks.
FRAME void restart_until_exit()
{
    static int restarts;

    if (setjmp(jump_point))
        mark_restarted();
    if (restarts++ == ROUNDS)
        _exit(0);
    jump_back();
}

// Six frames, of which only the third made its call inside the try.
FRAME void catch_for_good(int depth)
{
    if (depth == 6) {
        fail();
    } else if (depth != 3) {
        catch_for_good(depth + 1);
    } else {
        try {
            catch_for_good(depth + 1);
        } catch (const Failure &) {
            mark_caught_for_good();
            restart_until_exit();
        }
    }
}

int main()
{
    for (int round = 0; round < ROUNDS; round++) {
        run_cleanups();
        run_rethrow();
        run_recursive_catchers();
        run_recursive_jump();
    }
    run_jumps();
    catch_for_good(1);
    return 1;
}
