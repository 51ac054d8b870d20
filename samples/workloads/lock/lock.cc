// Two workers take 300 requests from a queue. Halfway through, the janitor holds the book's mutex
// for a while, and each worker's next request waits for it. A fourth thread keeps a lock of its
// own.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include <pthread.h>
#include <unistd.h>

#include "marker.h"

enum {
    REQUESTS = 300,
    NO_MORE = -1,
    ENTRIES = 20000
};

MARKER(mark_done)

static std::mutex queue_mutex, book_mutex, stats_mutex;
static std::condition_variable has_requests;
static std::deque<int> requests;
static std::map<int, long> book;
static std::atomic<int> handled;

FRAME void update_book(int request)
{
    std::lock_guard guard(book_mutex);
    book[request % 7] += request;
}

FRAME void handle_request(int request)
{
    update_book(request);
    handled++;
}

FRAME void submit(int request)
{
    std::unique_lock guard(queue_mutex);
    requests.push_back(request);
    guard.unlock();
    has_requests.notify_one();
}

FRAME int next_request()
{
    std::unique_lock guard(queue_mutex);
    has_requests.wait(guard, [] { return !requests.empty(); });
    int request = requests.front();
    requests.pop_front();
    return request;
}

FRAME void work(const char *name)
{
    pthread_setname_np(pthread_self(), name);
    for (int request; (request = next_request()) != NO_MORE;)
        handle_request(request);
}

FRAME void compact_book()
{
    std::vector<long> entries;

    for (unsigned entry = 0; entry < ENTRIES; entry++)
        entries.push_back(entry * 2654435761u % 10007);
    std::sort(entries.begin(), entries.end());
    book[0] = entries[ENTRIES / 2];
}

FRAME void housekeeping()
{
    std::lock_guard guard(book_mutex);
    compact_book();
}

FRAME void keep_house()
{
    pthread_setname_np(pthread_self(), "janitor");
    while (handled < REQUESTS / 2)
        usleep(500);
    housekeeping();
}

FRAME void flush_stats()
{
    std::lock_guard guard(stats_mutex);
    for (int counter = 0; counter < 1000; counter++)
        __asm__ volatile("");
}

FRAME void keep_stats()
{
    pthread_setname_np(pthread_self(), "stats");
    for (; handled < REQUESTS; usleep(200))
        flush_stats();
}

int main()
{
    std::jthread threads[] = {std::jthread(work, "worker-0"), std::jthread(work, "worker-1"),
                              std::jthread(keep_house), std::jthread(keep_stats)};

    for (int request = 0; request < REQUESTS; request++) {
        submit(request);
        usleep(50);
    }
    submit(NO_MORE);
    submit(NO_MORE);
    mark_done();
}
