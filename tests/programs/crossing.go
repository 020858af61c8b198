// Calls C, which calls back into Go: on a goroutine, and on a thread that C started.
package main

/*
#include <pthread.h>

extern void backInGo(void);

static __attribute__((noinline)) void in_c(void) {
	for (volatile int i = 0; i < 100000; i++) {}
	backInGo();
	__asm__ volatile("");
}

static __attribute__((noinline)) void *c_thread(void *unused) {
	for (int i = 0; i < 500; i++) in_c();
	return unused;
}

static __attribute__((noinline)) void on_own_thread(void) {
	pthread_t thread;
	pthread_create(&thread, 0, c_thread, 0);
	pthread_join(thread, 0);
}

static __attribute__((noinline)) void nothing(void) {}
*/
import "C"

var sink uint64

// Moves the goroutine to a larger stack while C is waiting.
func descend(depth int) byte {
	var room [256]byte
	if depth > 0 {
		room[depth] = descend(depth - 1)
	}
	return room[sink%256]
}

//export backInGo
func backInGo() {
	descend(100)
	for i := uint64(0); i < 50000; i++ {
		sink += i / (sink%7 + 1)
	}
}

func main() {
	// First, since only the kernel can follow a stack that has moved, and it needs the tables.
	for i := 0; i < 2000000; i++ {
		C.nothing()
	}
	for i := 0; i < 500; i++ {
		C.in_c()
	}
	C.on_own_thread()
}
