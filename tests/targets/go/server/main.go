// A web server that spends three times as long on prices as on pages, and has some bugs.
package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

type basket struct{ items []int }

var sink uint64

func mix(value uint64) uint64 {
	return value*6364136223846793005 + value>>17 // inlined twice over
}

func churn(rounds int) (value uint64) {
	for i := 0; i < rounds; i++ {
		value = mix(value + uint64(i))
	}
	return value
}

//go:noinline
func work(rounds int) {
	sink = churn(rounds) // the unit of work
}

//go:noinline
func priceBasket(rounds int) {
	for i := 0; i < 3; i++ {
		work(rounds)
	}
}

//go:noinline
func renderPage(rounds int) {
	work(rounds)
}

func handleRequest(reply http.ResponseWriter, request *http.Request) {
	rounds, err := strconv.Atoi(request.URL.Query().Get("rounds"))
	if err != nil {
		rounds = 20000
	}
	priceBasket(rounds)
	renderPage(rounds)
	fmt.Fprintln(reply, time.Now(), strings.Repeat("page ", 200))
}

//go:noinline
func (b *basket) count() int {
	return len(b.items) // through nil
}

//go:noinline
func padReceipt(width int) string {
	return strings.Repeat(" ", width)
}

//go:noinline
func refund(order int) {
	panic(fmt.Errorf("order %d is unknown", order))
}

//go:noinline
func walkTree(depth int) int { return walkBranch(depth+1) + 1 }

//go:noinline
func walkBranch(depth int) int { return walkTree(depth+1) + 1 }

//go:noinline
func fillCache(cache map[int]int) {
	for i := 0; ; i++ {
		cache[i%1000] = i
	}
}

func checkOut() { sink = uint64((*basket)(nil).count()) }

func cancelOrder() { refund(os.Getpid()) }

func failWithNumber() { panic(int16(-7)) }

func failWithValue() { panic(basket{}) }

func cleanUp() { panic("while cleaning up") }

var bugs = map[string]func(){
	"nil":     checkOut,
	"library": func() { padReceipt(-1) },
	"error":   cancelOrder,
	"number":  failWithNumber,
	"value":   failWithValue,
	"again": func() {
		defer cleanUp()
		refund(1)
	},
	"overflow": func() { debug.SetMaxStack(32 << 20); walkTree(0) },
	"map": func() {
		cache := map[int]int{}
		go fillCache(cache)
		fillCache(cache)
	},
	"exit": func() { os.Exit(2) },
}

func main() {
	http.HandleFunc("/", handleRequest)
	// net/http recovers from a panic in its own goroutine, and from none in another.
	http.HandleFunc("/inside", func(_ http.ResponseWriter, request *http.Request) { bugs[request.URL.RawQuery]() })
	http.HandleFunc("/outside", func(_ http.ResponseWriter, request *http.Request) { go bugs[request.URL.RawQuery]() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	panic(http.Serve(listener, nil))
}
