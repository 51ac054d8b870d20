// Three tellers settle 40 transfers each, and every transfer parks. The program times the one that
// sleeps and the one that is preempted, and prints their nanoseconds.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

type bank struct {
	sync.Mutex
	balance int
	queries chan chan int
}

//go:noinline
func (b *bank) quote() int {
	reply := make(chan int)
	b.queries <- reply
	return <-reply
}

//go:noinline
func (b *bank) serveQuotes() {
	for reply := range b.queries {
		reply <- 1
	}
}

//go:noinline
func (b *bank) book(amount int) {
	b.Lock()
	defer b.Unlock()
	runtime.Gosched()
	b.balance += amount
}

//go:noinline
func backOff() { time.Sleep(30 * time.Millisecond) }

// It makes no calls, so only a signal can stop it for the collector.
//
//go:noinline
func audit() (sum int) {
	for i := 0; i < 1_000_000; i++ {
		sum += i ^ sum>>3
	}
	return sum
}

//go:noinline
func dereference(depth int, value *int) int {
	if depth == 0 {
		return *value
	}
	return dereference(depth-1, value) + 1
}

//go:noinline
func validate(value *int) (result int) {
	defer func() { _ = recover() }()
	return dereference(3, value)
}

//go:noinline
func (b *bank) settle(id int) {
	value := &id
	switch id {
	case 17:
		backOff()
	case 55:
		go runtime.GC()
		runtime.Gosched()
		audit()
	case 90:
		value = nil
	}
	validate(value)
	b.book(b.quote())
}

//go:noinline
func (b *bank) teller(first int, done chan<- bool) {
	for id := first; id < first+40; id++ {
		start := time.Now()
		b.settle(id)
		if took := time.Since(start); id == 17 || id == 55 {
			fmt.Println(id, took.Nanoseconds())
		}
	}
	done <- true
}

func main() {
	b, done := &bank{queries: make(chan chan int)}, make(chan bool)
	go b.serveQuotes()
	for first := 0; first < 120; first += 40 {
		go b.teller(first, done)
	}
	for i := 0; i < 3; i++ {
		<-done
	}
}
