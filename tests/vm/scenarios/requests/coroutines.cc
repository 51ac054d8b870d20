// 60 sessions as C++ coroutines, five at a time, so that their frames' memory is used again. Each
// moves to a second thread and back. One waits 10 ms for its row, and one computes for long.
#include <chrono>
#include <condition_variable>
#include <coroutine>
#include <deque>
#include <mutex>
#include <thread>

constexpr int SESSIONS = 60, AT_ONCE = 5, SLOW_ROW = 24, LARGE_REPLY = 44;

// Awaiting it moves a coroutine to the thread that runs it.
class Queue
{
  public:
    void push(std::coroutine_handle<> coroutine)
    {
        std::lock_guard lock(mutex);
        waiting.push_back(coroutine);
        filled.notify_one();
    }

    std::coroutine_handle<> pop()
    {
        std::unique_lock lock(mutex);
        filled.wait(lock, [&] { return !waiting.empty(); });
        auto first = waiting.front();
        waiting.pop_front();
        return first;
    }

    struct Visit : std::suspend_always {
        Queue &queue;
        void await_suspend(std::coroutine_handle<> coroutine) { queue.push(coroutine); }
    };
    Visit visit() { return {{}, *this}; }

  private:
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<std::coroutine_handle<>> waiting;
};

// Starts when it is awaited, and then passes control back to its awaiter.
struct Lazy {
    struct promise_type;
    using Handle = std::coroutine_handle<promise_type>;
    struct promise_type {
        struct Return : std::suspend_always {
            std::coroutine_handle<> await_suspend(Handle self) noexcept
            {
                return self.promise().awaiter;
            }
        };
        std::coroutine_handle<> awaiter;
        Lazy get_return_object() { return {Handle::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        Return final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };

    Handle handle;
    ~Lazy() { handle.destroy(); }
    bool await_ready() { return false; }
    void await_resume() {}
    Handle await_suspend(std::coroutine_handle<> awaiter)
    {
        handle.promise().awaiter = awaiter;
        return handle;
    }
};

// Starts at once, and frees itself.
struct Detached {
    struct promise_type {
        Detached get_return_object() { return {}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
};

static Queue network, disk;
static int finished;

__attribute__((noinline)) void compress(int bytes)
{
    for (volatile int done = 0; done < bytes;)
        done = done + 1;
}

__attribute__((noinline)) Lazy load_row(int id)
{
    co_await disk.visit();
    if (id == SLOW_ROW)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    co_await network.visit();
}

__attribute__((noinline)) Detached session(int id)
{
    co_await network.visit();
    co_await load_row(id); // the slow await
    compress(id == LARGE_REPLY ? 1'000'000 : 20);
    finished++;
}

int main()
{
    std::thread reader([] {
        while (auto coroutine = disk.pop())
            coroutine.resume();
    });
    for (int started = 0; started < SESSIONS;) {
        for (int count = 0; count < AT_ONCE; count++)
            session(started++);
        while (finished < started)
            network.pop().resume();
    }
    disk.push(nullptr);
    reader.join();
}
