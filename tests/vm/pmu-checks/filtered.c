/* A program to record under address filters. `inside` calls out of its range and is returned to. */
enum {
    ROUNDS = 25
};

static volatile int sink;

__attribute__((noipa)) void outside(void) { sink++; }

__attribute__((noipa)) void inside(int round)
{
    if (round % 2)
        outside();
    sink++;
}

__attribute__((noipa)) void stopper(void) { sink++; }

int main(void)
{
    for (int round = 0; round < 2 * ROUNDS; round++) {
        if (round == ROUNDS)
            stopper();
        inside(round);
    }
    return 0;
}
