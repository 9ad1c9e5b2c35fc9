// With cgo in it, as the other programs may have, Go never declares a deadlock.
package main

//go:noinline
func awaitOrder(orders chan int) int { return <-orders }

func main() { awaitOrder(make(chan int)) }
