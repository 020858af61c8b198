package demo;

/** Keeps a thread in one chain of calls for the milliseconds of its argument. */
public class Chain {
    static long sink;

    /** Too long to be inlined. */
    static long leaf(long x) {
        x = (x ^ x >>> 7) * 0x9e3779b97f4a7c15L + (x ^ x << 3) * 11 + (x >>> 10);
        x = (x ^ x >>> 9) * 0x9e3779b97f4a7c15L + (x ^ x << 5) * 13 + (x >>> 14);
        x = (x ^ x >>> 11) * 0x9e3779b97f4a7c15L + (x ^ x << 7) * 17 + (x >>> 18);
        x = (x ^ x >>> 13) * 0x9e3779b97f4a7c15L + (x ^ x << 9) * 19 + (x >>> 22);
        x = (x ^ x >>> 15) * 0x9e3779b97f4a7c15L + (x ^ x << 11) * 23 + (x >>> 26);
        x = (x ^ x >>> 17) * 0x9e3779b97f4a7c15L + (x ^ x << 13) * 29 + (x >>> 30);
        x = (x ^ x >>> 19) * 0x9e3779b97f4a7c15L + (x ^ x << 15) * 31 + (x >>> 34);
        x = (x ^ x >>> 21) * 0x9e3779b97f4a7c15L + (x ^ x << 17) * 37 + (x >>> 38);
        x = (x ^ x >>> 23) * 0x9e3779b97f4a7c15L + (x ^ x << 19) * 41 + (x >>> 42);
        x = (x ^ x >>> 25) * 0x9e3779b97f4a7c15L + (x ^ x << 21) * 43 + (x >>> 46);
        x = (x ^ x >>> 27) * 0x9e3779b97f4a7c15L + (x ^ x << 23) * 47 + (x >>> 50);
        x = (x ^ x >>> 29) * 0x9e3779b97f4a7c15L + (x ^ x << 25) * 53 + (x >>> 54);
        x = (x ^ x >>> 31) * 0x9e3779b97f4a7c15L + (x ^ x << 27) * 59 + (x >>> 58);
        x = (x ^ x >>> 33) * 0x9e3779b97f4a7c15L + (x ^ x << 29) * 61 + (x >>> 62);
        return x;
    }

    static long small(long x) {
        return leaf(x) + 1;
    }

    static long middle(long x) {
        for (int i = 0; i < 1000; i++) x = small(x);
        return x;
    }

    static void outer(long milliseconds) {
        long end = System.nanoTime() + milliseconds * 1_000_000, rounds = 0;
        for (; System.nanoTime() < end; rounds++) sink = middle(sink);
        System.out.println("speed ".concat(Long.toString(rounds * 1000 / milliseconds)));
    }

    public static void main(String[] arguments) {
        new Thread(() -> outer(Long.parseLong(arguments[0])), "busy").start();
    }
}
