// Goroutines that block on channels, yield, and outgrow their stacks.
//
// The three yielders park at one address, so only their later returns decide the stacks of
// markYieldedAt1, 2 and 3.
package main

import "runtime"

const (
	items       = 30
	yields      = 10
	growthDepth = 12
)

//go:noinline
func markSent() {}

//go:noinline
func markSquared() {}

//go:noinline
func markReceived() {}

//go:noinline
func markYieldedAt1() {}

//go:noinline
func markYieldedAt2() {}

//go:noinline
func markYieldedAt3() {}

//go:noinline
func markDeepest() {}

//go:noinline
func markUnwound() {}

//go:noinline
func markFinished() {}

//go:noinline
func send(out chan<- int, item int) {
	out <- item
	markSent()
}

//go:noinline
func producer(out chan<- int) {
	for item := 0; item < items; item++ {
		send(out, item)
	}
	close(out)
}

//go:noinline
func squarer(in <-chan int, out chan<- int) {
	for item := range in {
		out <- item * item
		markSquared()
	}
	close(out)
}

//go:noinline
func consumer(in <-chan int, done chan<- bool) {
	for range in {
		markReceived()
	}
	done <- true
}

//go:noinline
func yieldAt(depth int, marker func()) {
	if depth > 1 {
		yieldAt(depth-1, marker)
		return
	}
	runtime.Gosched()
	marker()
}

//go:noinline
func yielder(depth int, marker func(), done chan<- bool) {
	for i := 0; i < yields; i++ {
		yieldAt(depth, marker)
	}
	done <- true
}

// Each frame takes 4 KiB, so the runtime moves the stack several times on the way down.
//
//go:noinline
func grow(depth int) byte {
	var ballast [4096]byte
	if depth == growthDepth {
		markDeepest()
	} else {
		ballast[depth] = grow(depth + 1)
	}
	return ballast[depth/2]
}

//go:noinline
func grower(done chan<- bool) {
	grow(1)
	markUnwound()
	done <- true
}

func main() {
	numbers, squares, done := make(chan int), make(chan int), make(chan bool)
	go producer(numbers)
	go squarer(numbers, squares)
	go consumer(squares, done)
	go yielder(1, markYieldedAt1, done)
	go yielder(2, markYieldedAt2, done)
	go yielder(3, markYieldedAt3, done)
	go grower(done)
	go grower(done)
	// The consumer, the yielders and the growers.
	for i := 0; i < 1+3+2; i++ {
		<-done
	}
	markFinished()
}
