package demo;

/** Keeps a thread busy for a moment under each of its arguments as a name. */
public class Named {
    static void work() {
        for (long end = System.nanoTime() + 250_000_000; System.nanoTime() < end; ) {}
    }

    public static void main(String[] names) throws Exception {
        for (String name : names) {
            Thread thread = new Thread(Named::work, name.replace("*", "\u00f6\u20ac"));
            thread.start();
            thread.join();
        }
    }
}
