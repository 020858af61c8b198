// silent_fs FOLDER MOUNT: serves the files of FOLDER over FUSE, in a mount namespace of its own.
// After SIGUSR1 it takes requests and answers none, so that their callers cannot even be killed.
// After SIGUSR2 it answers them all. Its end aborts the connection.
#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define MAX_FILES 16
#define MAX_HELD 4096
// A page that waits for an answer is locked, which holds up the whole machine's memory compaction.
#define MAX_SILENT_SECONDS 45

static int device, files[MAX_FILES], file_count = FUSE_ROOT_ID + 1;
static char *names[MAX_FILES];
static volatile sig_atomic_t wants_silence;

static void on_signal(int number) {
    wants_silence = number == SIGUSR1;
    alarm(wants_silence ? MAX_SILENT_SECONDS : 0);
}

static void reply(const struct fuse_in_header *request, int error, void *body, size_t size) {
    struct fuse_out_header header = {sizeof header + size, -error, request->unique};
    struct iovec parts[] = {{&header, sizeof header}, {body, size}};
    if (writev(device, parts, 2) < 0 && errno != ENOENT) abort();
}

static struct fuse_attr attributes(int node) {
    struct stat file;
    if (fstat(files[node], &file)) abort();
    return (struct fuse_attr){
        .ino = node, .size = file.st_size, .mtime = file.st_mtime, .mode = file.st_mode, .nlink = 1};
}

static int look_up(const char *name) {
    for (int node = FUSE_ROOT_ID + 1; node < file_count; node++)
        if (!strcmp(names[node], name)) return node;
    int file = openat(files[FUSE_ROOT_ID], name, O_RDONLY);
    if (file < 0 || file_count == MAX_FILES) return 0;
    files[file_count] = file;
    names[file_count] = strdup(name);
    return file_count++;
}

// Nothing is valid for any time, so each lookup and each stat is a request.
static void answer(const struct fuse_in_header *request) {
    static char bytes[1 << 20];
    const void *body = request + 1;
    switch (request->opcode) {
    case FUSE_INIT: {
        struct fuse_init_out out = {.major = 7, .minor = 26, .max_write = 4096};
        return reply(request, 0, &out, sizeof out);
    }
    case FUSE_LOOKUP: {
        int node = look_up(body);
        if (!node) return reply(request, ENOENT, NULL, 0);
        struct fuse_entry_out out = {.nodeid = node, .attr = attributes(node)};
        return reply(request, 0, &out, sizeof out);
    }
    case FUSE_GETATTR: {
        struct fuse_attr_out out = {.attr = attributes(request->nodeid)};
        return reply(request, 0, &out, sizeof out);
    }
    case FUSE_OPEN: {
        struct fuse_open_out out = {.open_flags = FOPEN_KEEP_CACHE};
        return reply(request, 0, &out, sizeof out);
    }
    case FUSE_READ: {
        const struct fuse_read_in *in = body;
        ssize_t size = pread(files[request->nodeid], bytes, in->size, in->offset);
        return reply(request, 0, bytes, size < 0 ? 0 : size);
    }
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        return reply(request, 0, NULL, 0);
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        return;
    default:
        return reply(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv) {
    static char request[1 << 17], *held[MAX_HELD];
    char options[128];
    if (argc != 3) return 2;
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    files[FUSE_ROOT_ID] = open(argv[1], O_RDONLY);
    device = open("/dev/fuse", O_RDWR | O_NONBLOCK);
    sprintf(options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("silent", argv[2], "fuse", 0, options)) {
        perror("mount");
        return 1;
    }
    report("mounted", 1);
    for (int is_silent = 0, held_count = 0;;) {
        if (is_silent != wants_silence && (is_silent = !is_silent)) report("silent", 1);
        while (!is_silent && held_count) answer((void *)held[--held_count]);
        poll(&(struct pollfd){device, POLLIN, 0}, 1, 20);
        ssize_t size = read(device, request, sizeof request);
        if (size <= 0) continue;
        if (!is_silent) answer((void *)request);
        else if (held_count < MAX_HELD) held[held_count++] = memcpy(malloc(size), request, size);
    }
}
