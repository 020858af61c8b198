// Works for nobody, for three tenants in turn, and for nobody, for the milliseconds of its argument each.
package main

import (
	"context"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"
)

var sink int

//go:noinline
func spin(span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end); {
		for step := 0; step < 10000; step++ {
			sink = sink*31 + step
		}
	}
}

//go:noinline
func forAcme(span time.Duration) { spin(span) }

//go:noinline
func forZenith(span time.Duration) { spin(span) }

//go:noinline
func forLongName(span time.Duration) { spin(span) }

//go:noinline
func forNobody(span time.Duration) { spin(span) }

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	span := time.Duration(milliseconds) * time.Millisecond
	serve := func(tenant string, work func(time.Duration)) {
		labels := pprof.Labels("secret", "hunter2", "tenant", tenant, "tenants", "all", "route", "/cart")
		pprof.Do(context.Background(), labels, func(context.Context) { work(span) })
	}
	forNobody(span)
	serve("acme", forAcme)
	serve("zénith \"2\"", forZenith)
	serve(strings.Repeat("x", 100), forLongName)
	forNobody(span)
}
