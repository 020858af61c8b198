package demo;

/** Virtual threads that yield at the end of a chain of calls, which is then frozen in the heap. */
public class Loom {
    static volatile long sink;

    static void spin() {
        long number = sink;
        for (int step = 0; step < 100_000; step++) number = number * 31 + (number >> 7) + step;
        sink = number;
    }

    static void d4(int depth) {
        if (depth > 0) d4(depth - 1);
        for (int round = 0; depth == 0 && round < 5; round++) {
            Thread.yield();
            spin();
        }
        sink++;
    }

    static void d3(int depth) { d4(depth); sink++; }

    static void d2(int depth) { d3(depth); sink++; }

    static void d1(int depth) { d2(depth); sink++; }

    static void handleOrder(long end, int depth) {
        while (System.nanoTime() < end) d1(depth);
    }

    /** Its arguments are the milliseconds to run for, and how often `d4` calls itself. */
    public static void main(String[] arguments) throws Exception {
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000;
        int depth = Integer.parseInt(arguments[1]);
        Thread[] threads = new Thread[3];
        for (int index = 0; index < threads.length; index++) {
            threads[index] = Thread.ofVirtual().start(() -> handleOrder(end, depth));
        }
        Thread.sleep(500);
        System.out.println("warm 1");
        for (Thread thread : threads) thread.join();
    }
}
