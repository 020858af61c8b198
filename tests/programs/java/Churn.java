package demo;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

/** Loads, runs and unloads class after class, each in a thread of its name. */
public class Churn extends ClassLoader {
    public static class Model implements Runnable {
        static long sink;

        static void step() {
            for (int i = 0; i < 200; i++) sink = sink * 31 + i;
        }

        public void run() {
            long end = System.nanoTime() + 40_000_000;
            while (System.nanoTime() < end) step();
        }
    }

    public static void main(String[] arguments) throws Exception {
        byte[] model = Churn.class.getResourceAsStream("Churn$Model.class").readAllBytes();
        for (int number = 1000; number < 1030; number++) {
            String name = "M" + number;
            byte[] code = new String(model, ISO_8859_1).replace("Model", name).getBytes(ISO_8859_1);
            Class<?> made = new Churn().defineClass(null, code, 0, code.length);
            Thread thread = new Thread((Runnable) made.getConstructor().newInstance(), name);
            thread.start();
            thread.join();
            System.gc();
        }
    }
}
