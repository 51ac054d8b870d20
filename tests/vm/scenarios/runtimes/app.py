"""200 requests, of which number 120 sorts."""


def parse() -> list[str]:
    return [str(j) for j in range(10)]


def slow_path() -> list[str]:
    return sorted(str(j * 7919 % 5003) for j in range(3000))


def handle(i: int) -> int:
    fields = parse()
    if i == 120:
        slow_path()
    return len(fields)


def main() -> None:
    print(sum(handle(i) for i in range(200)))


main()
