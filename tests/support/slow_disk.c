// Preloaded into a server, this makes each flush take 3 ms longer, as a cloud volume's does.

#include <sys/syscall.h>
#include <unistd.h>

static int flush_slowly(long call, int file) {
    usleep(3000);
    return (int)syscall(call, file);
}

int fsync(int file) { return flush_slowly(SYS_fsync, file); }

int fdatasync(int file) { return flush_slowly(SYS_fdatasync, file); }
