// verifier_stats FILE COMMAND...: runs a command, and adds to the file a line for each eBPF program
// that its main thread loads: the name, the verified instructions, and each function's stack.
// The figures are the verifier's own. A tracer asks for them, so the command may be a static one.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/bpf.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_STATS 4
#define LOG_BYTES 32768
// The start of `union bpf_attr`, as far as every loader fills it in.
#define ATTR_BYTES 64

static int open_memory(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    return open(path, O_RDWR);
}

// Returns where the log will be: in the unused stack, below the red zone.
static off_t ask_for_log(int memory, const struct __ptrace_syscall_info *call, union bpf_attr *attr) {
    if (pread(memory, attr, ATTR_BYTES, call->entry.args[1]) != ATTR_BYTES || attr->log_buf) return 0;
    attr->log_level = LOG_STATS;
    attr->log_size = LOG_BYTES;
    attr->log_buf = call->stack_pointer - 128 - LOG_BYTES;
    return pwrite(memory, attr, ATTR_BYTES, call->entry.args[1]) == ATTR_BYTES ? attr->log_buf : 0;
}

static void report(FILE *out, int memory, off_t address, const char *name) {
    char log[LOG_BYTES + 1] = "";
    if (pread(memory, log, LOG_BYTES, address) <= 0) return;
    char *stack = strstr(log, "stack depth "), *processed = strstr(log, "processed ");
    if (!stack || !processed) return;
    stack += strlen("stack depth ");
    int instructions = atoi(processed + strlen("processed "));
    fprintf(out, "%s %d %.*s\n", name, instructions, (int)strcspn(stack, "\n"), stack);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(argv[2], argv + 2);
        return 127;
    }
    int status, signal = 0;
    waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
    FILE *out = fopen(argv[1], "a");
    int memory = open_memory(child);
    if (!out || memory < 0) return 2;
    union bpf_attr attr;
    off_t log = 0;
    while (WIFSTOPPED(status)) {
        ptrace(PTRACE_SYSCALL, child, 0, signal);
        waitpid(child, &status, 0);
        signal = WSTOPSIG(status);
        if (!WIFSTOPPED(status) || signal != (SIGTRAP | 0x80)) continue;
        signal = 0;
        struct __ptrace_syscall_info call;
        ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call);
        if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
            int loads = call.entry.nr == SYS_bpf && call.entry.args[0] == BPF_PROG_LOAD;
            log = loads ? ask_for_log(memory, &call, &attr) : 0;
        } else if (log && call.exit.rval >= 0 && attr.prog_name[0]) {
            report(out, memory, log, attr.prog_name);
        }
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
