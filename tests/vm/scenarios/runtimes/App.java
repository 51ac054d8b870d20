/** 20,000 requests, of which number 19,900 takes a slow path that was compiled long before. */
public final class App {
    private static int leaf(int rounds) {
        int sum = 0;
        for (int i = 0; i < rounds; i++) {
            sum = sum * 31 + i;
        }
        return sum;
    }

    private static int slowPath(int rounds) {
        return leaf(rounds) + 1;
    }

    private static int handle(int id) {
        return id % 2 == 0 ? slowPath(id == 19_900 ? 50_000 : 10) : leaf(10);
    }

    public static void main(String[] arguments) {
        int sum = 0;
        for (int id = 0; id < 20_000; id++) {
            sum += handle(id);
        }
        System.out.println(sum);
    }
}
