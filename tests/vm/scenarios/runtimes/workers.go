// Four workers take 200 jobs from a channel. Job 30 grows its stack, job 50 recovers from a panic,
// job 120 sorts, and job 160 waits for the collector.
package main

import (
	"fmt"
	"runtime"
	"sort"
	"sync"
)

//go:noinline
func leaf(n int) int {
	sum := 0
	for i := 0; i < n; i++ {
		sum += i * i
	}
	return sum
}

//go:noinline
func deep(n int) int {
	var pad [64]int
	pad[n%64] = n
	if n == 0 {
		return leaf(10)
	}
	return deep(n-1) + pad[n%64]
}

//go:noinline
func risky(i int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	if i == 50 {
		panic("x")
	}
	return i
}

//go:noinline
func handle(i int) int {
	switch i {
	case 30:
		deep(100)
	case 120:
		values := make([]int, 5000)
		for j := range values {
			values[j] = j * 7919 % 5003
		}
		sort.Ints(values)
	case 160:
		runtime.GC()
	}
	return leaf(50) + risky(i)
}

//go:noinline
func worker(in <-chan int, out chan<- int, group *sync.WaitGroup) {
	defer group.Done()
	for i := range in {
		out <- handle(i)
	}
}

//go:noinline
func producer(in chan<- int) {
	for i := 0; i < 200; i++ {
		in <- i
	}
	close(in)
}

//go:noinline
func account(value int) int { return value + 1 }

//go:noinline
func collector(out <-chan int, done chan int) {
	sum := 0
	for value := range out {
		sum += account(value)
	}
	done <- sum
}

func main() {
	in, out, done := make(chan int), make(chan int), make(chan int)
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go worker(in, out, &group)
	}
	go producer(in)
	go collector(out, done)
	group.Wait()
	close(out)
	fmt.Println(<-done)
}
