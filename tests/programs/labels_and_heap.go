// Writes Go's own heap profile, in which hoard has nearly all the bytes and few of the objects,
// and a CPU profile with one tenant's label on each of two functions.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
)

var keep [][]byte
var scratch []byte
var sum uint64

//go:noinline
func hoard() {
	for range 8 {
		keep = append(keep, make([]byte, 4<<20))
	}
}

//go:noinline
func crumbs() {
	for range 2000 {
		keep = append(keep, make([]byte, 32))
	}
}

//go:noinline
func litter() {
	for range 10000 {
		scratch = make([]byte, 64)
	}
}

//go:noinline
func dairy(context.Context) {
	for step := range uint64(200_000_000) {
		sum = sum*31 + step
	}
}

//go:noinline
func ledger(context.Context) {
	for step := range uint64(200_000_000) {
		sum = sum*37 + step
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 1
	hoard()
	crumbs()
	litter()
	// The profile lags the heap by up to two collections.
	runtime.GC()
	runtime.GC()
	pprof.Lookup("heap").WriteTo(create("heap.pb.gz"), 0)
	runtime.MemProfileRate = 0

	pprof.StartCPUProfile(create("cpu.pb.gz"))
	pprof.Do(context.Background(), pprof.Labels("tenant", "acorn"), dairy)
	pprof.Do(context.Background(), pprof.Labels("tenant", "birch"), ledger)
	pprof.StopCPUProfile()
}
