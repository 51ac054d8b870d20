# make OUT=DIR NAME... builds each workload's programs into DIR/NAME, with symbols. Only those
# built with DEBUG have debug info.
ifndef OUT
$(error give OUT=DIR, or run ../remake)
endif

STRIP = -Wl,--strip-debug
FLAGS = -O2 -Wall -Werror -I. -fno-optimize-sibling-calls -Wl,--gc-sections $(STRIP)
STATIC = $(FLAGS) -static
DEBUG = $(subst $(STRIP),,$(STATIC)) -g -fdebug-prefix-map=$(CURDIR)=.
RUSTC = rustc --edition 2024 -D warnings -O -C strip=debuginfo -C target-feature=+crt-static
WORKLOADS = demo processes calls signals exceptions fibers retpoline rust-panics ocaml goroutines \
    stalls lines orders lock waits rust-waits tasks

.PHONY: all $(WORKLOADS)
all: $(WORKLOADS)

$(addprefix $(OUT)/,$(WORKLOADS)):
	mkdir -p $@

demo: $(OUT)/demo
	gcc $(FLAGS) demo/shop.c -l:libsqlite3.a -lm -o $</shop

processes: $(OUT)/processes
	gcc $(FLAGS) -Wl,-z,lazy,-rpath,'$$ORIGIN' processes/processes.c -o $</processes
	gcc $(FLAGS) processes/successor.c -o $</successor
	gcc $(FLAGS) -shared -fPIC processes/libsum.c -o $</libsum.so
	gcc $(FLAGS) -shared -fPIC processes/libhail.c -o $</libhail.so

calls: $(OUT)/calls
	g++ $(STATIC) -fno-inline calls/calls.cc -o $</calls

# Built as programs usually are, so tail calls stay on.
orders: $(OUT)/orders
	g++ $(subst -fno-optimize-sibling-calls,,$(FLAGS)) orders/orders.cc -o $</orders

signals: $(OUT)/signals
	gcc $(STATIC) signals/signals.c signals/entries.S -o $</signals

exceptions: $(OUT)/exceptions
	g++ $(STATIC) exceptions/exceptions.cc -o $</exceptions

fibers: $(OUT)/fibers
	gcc $(STATIC) fibers/fibers.c fibers/switches.S -o $</fibers

retpoline: $(OUT)/retpoline
	gcc $(STATIC) -mindirect-branch=thunk -mfunction-return=thunk -fjump-tables \
	    retpoline/retpoline.c -o $</retpoline

stalls: $(OUT)/stalls
	gcc $(DEBUG) stalls/stalls.c -o $</stalls

lines: $(OUT)/lines
	rustc --edition 2024 -D warnings -O -g -C panic=abort -C dwarf-version=5 --crate-type lib \
	    --emit obj --remap-path-prefix $(CURDIR)=. lines/iterator.rs -o $</iterator.o
	gcc $(DEBUG) -O0 -c lines/coverage.c -o $</coverage.o
	gcc $(DEBUG) -nostdlib lines/start.c lines/loops.c $</*.o -o $</lines
	rm $</*.o

lock waits: %: $(OUT)/%
	g++ $(DEBUG) -std=c++20 $@/$@.cc -o $</$@

rust-waits: $(OUT)/rust-waits
	$(RUSTC) rust-waits/waits.rs -o $</waits

tasks: $(OUT)/tasks
	cargo rustc --quiet --locked --release --manifest-path tasks/Cargo.toml --target-dir $(OUT)/cargo \
	    -- -D warnings -C target-feature=+crt-static --remap-path-prefix $(CURDIR)/tasks=.
	cp $(OUT)/cargo/release/tasks $<

rust-panics: $(OUT)/rust-panics
	$(RUSTC) rust-panics/panics.rs -o $</panics

# ocamlopt writes its intermediate files beside the source.
ocaml: $(OUT)/ocaml
	cp ocaml/raises.ml $<
	cd $< && ocamlopt -g -warn-error +a -ccopt -static -ccopt -Wl,--gc-sections,--strip-debug \
	    raises.ml -o raises && rm raises.*

# Go's linker writes a GNU build id only when given one, and perf keeps only files that have one.
goroutines: SOURCE = goroutines/goroutines.go
goroutines: $(OUT)/goroutines
	go build -trimpath -o $</goroutines \
	    -ldflags "-w -B 0x$$(go version | cat - $(SOURCE) | sha1sum | cut -c-40)" $(SOURCE)
