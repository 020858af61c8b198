// Keeps one part of the Go runtime busy. Usage: goroutines compute|clock|collect|schedule|signal
package main

import (
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

var sink uint64

func inlined(x uint64) uint64 {
	return x * x / (x%7 + 1) * x / (x%5 + 1)
}

//go:noinline
func compute() {
	for i := uint64(0); i < 100000; i++ {
		sink += inlined(i)
	}
}

//go:noinline
func clock() {
	for i := 0; i < 10000; i++ {
		sink += uint64(time.Now().Nanosecond())
	}
}

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

var kept *tree

func collect() {
	kept = grow(16)
}

// Each new goroutine outgrows its first stack.
func descend(depth int) byte {
	var room [256]byte
	if depth > 0 {
		room[depth] = descend(depth - 1)
	}
	return room[sink%256]
}

func schedule() {
	var group sync.WaitGroup
	turns := make(chan int)
	for i := 0; i < 100; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			descend(20)
			runtime.Gosched()
			<-turns
		}()
	}
	for i := 0; i < 100; i++ {
		turns <- i
	}
	group.Wait()
}

func signal() {
	runtime.LockOSThread()
	process, thread := os.Getpid(), syscall.Gettid()
	for i := 0; i < 100; i++ {
		syscall.Tgkill(process, thread, syscall.SIGPROF)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	work := map[string]func(){
		"compute": compute, "clock": clock, "collect": collect, "schedule": schedule, "signal": signal,
	}
	if os.Args[1] == "signal" {
		pprof.StartCPUProfile(io.Discard)
	}
	for cpuTime() < 600*time.Millisecond {
		work[os.Args[1]]()
	}
}
