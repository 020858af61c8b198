package demo;

import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;

/** Two threads sort, one waits for what they make, and three are stuck, until stdin is closed. */
public class Job {
    static final BlockingQueue<int[]> sorted = new ArrayBlockingQueue<>(4);
    static final Object held = new Object(), never = new Object();

    interface Work {
        void run() throws InterruptedException;
    }

    static void map() throws InterruptedException {
        while (true) sorted.put(order(new Random().ints(200_000).toArray()));
    }

    static int[] order(int[] numbers) {
        Arrays.sort(numbers);
        return numbers;
    }

    static void reduce() throws InterruptedException {
        while (true) sorted.take();
    }

    static void doze() throws InterruptedException {
        Thread.sleep(3_600_000);
    }

    static void contend() {
        synchronized (held) {
            System.exit(1);
        }
    }

    static void await() throws InterruptedException {
        synchronized (never) {
            never.wait();
        }
    }

    static void start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (InterruptedException interrupted) {
                System.exit(1);
            }
        }, name);
        thread.start();
    }

    public static void main(String[] arguments) throws Exception {
        synchronized (held) {
            start("dozer", Job::doze);
            start("contender", Job::contend);
            start("waiter", Job::await);
            start("mapper-1", Job::map);
            start("mapper-2", Job::map);
            start("reducer", Job::reduce);
            Thread.sleep(500);
            System.out.println("ready 1");
            System.in.read();
            System.exit(0);
        }
    }
}
