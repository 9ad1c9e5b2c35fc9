// Go and C that call each other, and work for the system stack. It does what its argument names, for ever.
package main

/*
#cgo CFLAGS: -O2 -g -fomit-frame-pointer
#include "native.h"
*/
import "C"

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

var sink []byte

//go:noinline
func callOut(depth int) { C.c_relay(C.int(depth)) }

//export goRelay
func goRelay(depth C.int) {
	if depth > 0 {
		callOut(int(depth) - 1)
	} else {
		spin()
	}
}

//go:noinline
func spin() {
	for start := time.Now(); time.Since(start) < time.Millisecond; {
	}
}

//go:noinline
func compute() { C.c_compute() }

//go:noinline
func allocate() { sink = make([]byte, 40000) }

//go:noinline
func descend(depth int) byte {
	var scratch [4000]byte
	if scratch[depth] = 1; depth > 0 {
		scratch[0] = descend(depth - 1)
	}
	return scratch[depth/2]
}

func grow() {
	done := make(chan byte)
	go func() { done <- descend(3) }()
	<-done
}

//go:noinline
func interrupt() { syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG) }

//go:noinline
func storeRecord() { C.c_store(nil) }

//go:noinline
func giveUp() { C.c_give_up() }

//go:noinline
func unlockTwice() { new(sync.Mutex).Unlock() }

var jobs = map[string]func(){
	"c":        compute,
	"callback": func() { callOut(1) },
	"thread":   func() { C.c_start_thread() },
	"clock":    spin,
	"allocate": allocate,
	"signal":   interrupt,
	"grow":     grow,
	"wait":     func() { C.c_wait() },
	"fault":    storeRecord,
	"abort":    giveUp,
	"unlock":   unlockTwice,
}

func main() {
	job := jobs[os.Args[1]]
	fmt.Println("ready")
	for {
		job()
	}
}
