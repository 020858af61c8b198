package demo;

/** Works 30 calls deep, on 256 different paths, until it is killed. */
public class Deep {
    static volatile long sink;

    static long burn(long number) {
        for (int step = 0; step < 5000; step++) number = number * 31 + (number >> 7) + step;
        return number;
    }

    static long left(int depth, int path) {
        if (depth == 0) return burn(path);
        return ((path & 1) == 1 ? left(depth - 1, path >> 1) : right(depth - 1, path >> 1)) ^ 1;
    }

    static long right(int depth, int path) {
        if (depth == 0) return burn(path);
        return ((path & 1) == 1 ? left(depth - 1, path >> 1) : right(depth - 1, path >> 1)) ^ 2;
    }

    public static void main(String[] arguments) {
        for (int turn = 0; ; turn++) sink = left(30, turn & 255);
    }
}
