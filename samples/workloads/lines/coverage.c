/* Each kind of statement, built with -O0, to compare line counts with gcov's. */

static int unused(int value)
{
    return value + 1;
}

static int classify(int value)
{
    switch (value % 7) {
    case 0:
        return 10;
    case 1:
    case 2:
        value++;
        break;
    case 3:
        value--;
        /* fall through */
    case 4:
        value *= 2;
        break;
    case 9:
        return unused(value);
    default:
        break;
    }
    return value;
}

static int fibonacci(int n)
{
    if (n < 2)
        return n;
    return fibonacci(n - 1) + fibonacci(n - 2);
}

static int steps(int n)
{
    int count = 0;
    while (n != 1) {
        n = n % 2 ? 3 * n + 1 : n / 2;
        count++;
    }
    do {
        n += 2;
    } while (n < 9);
    return count;
}

int exercise(void)
{
    int sum = 0;
    for (int i = 0; i < 50; i++) { /* fifty rounds */
        if (i % 5 == 0 && i % 3 == 0)
            continue;
        else if (i == 47)
            break;
        sum += classify(i);
        for (int j = 0; j < 3; j++) sum += j;
    }
    if (sum < 0)
        goto out;
    sum += fibonacci(9) +
           steps(27);
out:
    return sum;
}
