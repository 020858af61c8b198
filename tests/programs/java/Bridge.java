package demo;

/** Calls C, which calls back, for the milliseconds of its argument. */
public class Bridge {
    static long sink;

    static native void down();

    static void up() {
        for (int i = 0; i < 100_000; i++) sink = sink * 31 + i;
    }

    static void cross(long milliseconds) {
        long end = System.nanoTime() + milliseconds * 1_000_000;
        while (System.nanoTime() < end) down();
    }

    public static void main(String[] arguments) {
        System.loadLibrary("bridge");
        new Thread(() -> cross(Long.parseLong(arguments[0])), "busy").start();
    }
}
