// Emits, runs and frees method after method. The thread has the name of the current one.
using System;
using System.IO;
using System.Reflection.Emit;

public static class Churn {
    public static void Spin() {
        for (var end = Environment.TickCount64 + 12; Environment.TickCount64 < end;) { }
    }

    static void Run(string name) {
        var method = new DynamicMethod($"a_long_and_common_prefix_{name}", null, null);
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Call, typeof(Churn).GetMethod("Spin"));
        code.Emit(OpCodes.Call, typeof(GC).GetMethod("Collect", []));
        code.Emit(OpCodes.Ret);
        using (var comm = File.Open("/proc/thread-self/comm", FileMode.Open, FileAccess.Write)) comm.Write(System.Text.Encoding.ASCII.GetBytes(name));
        method.CreateDelegate<Action>()();
    }

    static void Main() {
        for (var number = 0; number < 120; number++) {
            Run($"made_{number:000}");
            GC.WaitForPendingFinalizers();
        }
    }
}
