// Works 30 calls deep, on 256 different paths, until it is killed.
using System.Runtime.CompilerServices;

static class Deep {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Burn(int number) {
        for (var step = 0; step < 5000; step++) number = number * 31 + step;
        return number;
    }

    static int Left(int depth, int path) => depth == 0 ? Burn(path) : ((path & 1) != 0 ? Left(depth - 1, path >> 1) : Right(depth - 1, path >> 1)) ^ 1;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Right(int depth, int path) => depth == 0 ? Burn(path) : ((path & 1) != 0 ? Left(depth - 1, path >> 1) : Right(depth - 1, path >> 1)) ^ 2;

    static void Main() {
        for (var turn = 0; ; turn++) Left(30, turn & 255);
    }
}
